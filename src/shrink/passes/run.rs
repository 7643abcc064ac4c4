//! Shrinks everything but the source: launches, their sizes and arguments, buffers and their
//! values, and flags.

use super::view::parameter_list;
use super::{CaseView, Proposals};
use crate::ptx::launch::{Edge, Grouping, Swizzle, TensorMap, Texture};
use crate::shrink::case::{Arg, Buffer, Data, Edit, Fill, Launch, Scalar, Setup};
use crate::shrink::source::{NameKind, Node};

pub fn propose(view: &CaseView, proposals: &mut Proposals) {
    for (weight, edit) in smaller_setups(&view.case.setup, view.tree.tokens.len() <= 60) {
        proposals.add_weighted(weight, [edit]);
    }
    retype_buffers(view, proposals);
    proposals.add(view.case.flags.iter().cloned().map(Edit::DropFlag));
    view.case
        .flags
        .iter()
        .for_each(|flag| proposals.add_weighted(0.2, [Edit::DropFlag(flag.clone())]));
}

/// Returns edits to `setup`, each with its weight. Data edits have a low weight until the code is
/// small, since simpler data can block reductions of the code.
pub fn smaller_setups(setup: &Setup, is_code_small: bool) -> Vec<(f64, Edit)> {
    let (data_weight, mut all) = (if is_code_small { 1.0 } else { 0.0002 }, Vec::new());
    for (index, launch) in setup.launches.iter().enumerate() {
        all.extend((setup.launches.len() > 1).then_some((5.0, Edit::Launch(index, None))));
        for (weight, smaller) in smaller_launches(launch) {
            all.push((weight.unwrap_or(data_weight), Edit::Launch(index, Some(smaller))));
        }
    }
    for (name, buffer) in &setup.buffers {
        all.extend(buffer.is_variable.then(|| (1.0, Edit::Buffer(name.clone(), None))));
        let weight = if buffer.size() > 1 << 16 { 1.0 } else { data_weight };
        let textures = setup
            .buffers
            .values()
            .filter_map(Buffer::texture)
            .filter(|(_, texels)| texels.buffer == *name);
        let min_bytes =
            textures.map(|(texture, texels)| texels.offset + texture.span()).max().unwrap_or(0);
        for smaller in
            smaller_buffers(buffer).into_iter().filter(|it| it.size() as u64 >= min_bytes)
        {
            all.push((weight, Edit::Buffer(name.clone(), Some(smaller))));
        }
    }
    all
}

/// Proposes integer contents for a float buffer whose parameter has become an `int*`.
fn retype_buffers(view: &CaseView, proposals: &mut Proposals) {
    for kernel in view.names.symbols.iter().filter(|symbol| symbol.sort == NameKind::Function) {
        let parameters =
            || parameter_list(kernel.declarations[0].1).into_iter().flat_map(Node::children);
        let arguments = view
            .launches_of(kernel.name)
            .into_iter()
            .flat_map(|(_, launch)| launch.args.iter().zip(parameters()));
        for (arg, _) in arguments.filter(|(_, parameter)| parameter.has_word("int")) {
            let Arg::Pointer(to) = arg else { continue };
            if let Some(buffer) =
                view.case.setup.buffers.get(&to.buffer).filter(|buffer| buffer.element.is_float())
            {
                let whole = Buffer::new(
                    Scalar::I32,
                    buffer.size() / 4,
                    if buffer.fill == Fill::Zeros {
                        Fill::Zeros
                    } else {
                        Fill::Data(Data::new(buffer.bytes().to_vec()))
                    },
                );
                let plain = [Fill::Cycle(vec![1]), Fill::Iota { repeat: 1 }]
                    .map(|fill| Buffer { fill, ..whole.clone() });
                plain.into_iter().chain([whole]).for_each(|buffer| {
                    proposals.add([Edit::Buffer(to.buffer.clone(), Some(buffer))])
                });
            }
        }
    }
}

/// Returns smaller launches, each with its weight. The weight is `None` for a change that counts as
/// a data edit.
fn smaller_launches(launch: &Launch) -> Vec<(Option<f64>, Launch)> {
    let mut smaller = Vec::new();
    let mut add = |weight, change: &dyn Fn(&mut Launch)| {
        let mut changed = launch.clone();
        change(&mut changed);
        smaller.push((weight, changed));
    };
    add(Some(2.0), &|launch| launch.grid = launch.grouping.cluster.unwrap_or([1; 3]));
    if launch.grouping != Grouping::default() {
        add(Some(2.0), &|launch| launch.grouping = Grouping::default());
    }
    if let Some(cluster) = launch.grouping.cluster {
        for axis in (0..3).filter(|&axis| cluster[axis] > 1) {
            let fewer =
                std::array::from_fn(|at| if at == axis { cluster[at] / 2 } else { cluster[at] });
            add(Some(1.0), &|launch| (launch.grid, launch.grouping.cluster) = (fewer, Some(fewer)));
        }
    }
    add(None, &|launch| launch.shared_bytes = 0);
    for (index, arg) in launch.args.iter().enumerate() {
        if let Arg::Struct(members) = arg
            && let [only] = &members[..]
        {
            add(None, &|launch| launch.args[index] = only.clone());
        }
    }
    for axis in 0..3 {
        for fewer in [1, 2, launch.grid[axis] / 2]
            .into_iter()
            .filter(|fewer| (1..launch.grid[axis]).contains(fewer))
        {
            add(Some(1.0), &|launch| launch.grid[axis] = fewer);
        }
        for fewer in [1, 2, 32, launch.block[axis] / 2]
            .into_iter()
            .filter(|fewer| (1..launch.block[axis]).contains(fewer))
        {
            add((fewer >= 32).then_some(1.0), &|launch| launch.block[axis] = fewer);
        }
    }
    let mut copy = launch.clone();
    for (index, leaf) in copy.args.iter_mut().flat_map(Arg::leaves_mut).enumerate() {
        let values = match leaf {
            Arg::Value(scalar, bits) if !scalar.is_float() => {
                [0, 1, *bits / 2].map(|bits| Arg::Value(*scalar, bits)).to_vec()
            }
            Arg::Value(scalar, _) => {
                [0, 1].map(|value| Arg::Value(*scalar, scalar.wrapped(value))).to_vec()
            }
            Arg::Pointer(to) => {
                vec![Arg::Pointer(crate::shrink::case::Address { offset: 0, ..to.clone() })]
            }
            Arg::TensorMap(tensor, map) => {
                let simpler =
                    simpler_maps(map).into_iter().map(|map| Arg::TensorMap(tensor.clone(), map));
                simpler.collect()
            }
            Arg::Struct(_) => Vec::new(),
        };
        // A large integer is often a loop bound, so lowering it shortens the run.
        let is_count = matches!(leaf, Arg::Value(scalar, bits) if !scalar.is_float() && (64..1 << 31).contains(bits));
        for value in values.into_iter().filter(|value| value != leaf) {
            add(is_count.then_some(0.2), &|launch| {
                let leaves = launch.args.iter_mut().flat_map(Arg::leaves_mut);
                leaves.skip(index).take(1).for_each(|leaf| *leaf = value.clone());
            });
        }
    }
    smaller
}

fn simpler_maps(map: &TensorMap) -> Vec<TensorMap> {
    let halved = (0..map.size.len()).filter(|&axis| map.size[axis] > 1).map(|axis| {
        let mut smaller = map.clone();
        smaller.size[axis] /= 2;
        smaller
    });
    let plain = [
        TensorMap { swizzle: Swizzle::None, ..map.clone() },
        TensorMap { fills_with_nan: false, ..map.clone() },
    ];
    halved.chain(plain).collect()
}

fn simpler_textures(texture: &Texture) -> Vec<Texture> {
    let halved = (0..3).filter(|&axis| texture.size[axis] > 1).map(|axis| {
        let mut smaller = texture.clone();
        smaller.size[axis] /= 2;
        let is_packed = texture.pitch == texture.row_bytes();
        Texture { pitch: if is_packed { smaller.row_bytes() } else { texture.pitch }, ..smaller }
    });
    let plain = [
        Texture { is_filtered: false, ..texture.clone() },
        Texture { has_normalised_coordinates: false, ..texture.clone() },
        Texture { edges: [Edge::Clamp; 3], border: [0; 4], ..texture.clone() },
    ];
    halved.chain(plain).collect()
}

fn smaller_buffers(buffer: &Buffer) -> Vec<Buffer> {
    if let Some((texture, texels)) = buffer.texture() {
        return simpler_textures(texture)
            .into_iter()
            .map(|it| Buffer::of_texture(it, texels.clone()))
            .collect();
    }
    let lengths = [1, 2, 32, buffer.len / 16, buffer.len / 2]
        .into_iter()
        .filter(|len| (1..buffer.len).contains(len));
    let shorter = lengths.filter(|_| !buffer.is_variable).map(|len| {
        let mut shorter = buffer.clone();
        shorter.truncate(len);
        shorter
    });
    let mut fills =
        vec![Fill::Zeros, Fill::Cycle(vec![buffer.element.wrapped(1)]), Fill::Iota { repeat: 1 }];
    let head = Buffer { len: buffer.len.min(64), ..buffer.clone() }.bytes();
    let head: Vec<_> = buffer.element.elements(&head).collect();
    let periods = [1, 2, 4, 16, 64].into_iter().filter(|&period| period <= head.len());
    fills.extend(periods.map(|period| Fill::Cycle(head[..period].to_vec())));
    let simpler =
        fills.into_iter().map(|fill| Buffer { fill, unwritten: Vec::new(), ..buffer.clone() });
    let unlinked = (!buffer.links.is_empty()).then(|| Buffer {
        links: buffer.links[..buffer.links.len() / 2].to_vec(),
        ..buffer.clone()
    });
    shorter.chain(simpler).chain(unlinked).collect()
}
