//! Guesses the launches of a CUDA source from its kernels' signatures.

use super::draft::{ELEMENTS, SHARED_BYTES, THREADS};
use super::{DraftSetup, Input, preprocess};
use crate::shrink::case::{Address, Arg, Buffer, Fill, Launch, Scalar, Setup};
use crate::shrink::source::{NameKind, Names, Node, Source, declared_name};
use crate::toolchain::toolkit;
use anyhow::Result;
use indexmap::IndexSet;

/// Lists what the user must add to the draft for `kernel` to run properly.
fn caveats_of(kernel: Node, parameters: &[Node]) -> Vec<&'static str> {
    let takes =
        |words: &[&str]| parameters.iter().any(|it| words.iter().any(|word| it.has_word(word)));
    let is_indirect = |parameter: &Node| {
        parameter.tokens().iter().filter(|token| matches!(&token.text[..], "*" | "[")).count() > 1
    };
    let has_more_axes = kernel.tokens().windows(3).any(|it| {
        matches!(&it[0].text[..], "threadIdx" | "blockIdx") && matches!(&it[2].text[..], "y" | "z")
    });
    let caveats = [
        (
            parameters.iter().any(is_indirect),
            "takes pointers to pointers, which lead nowhere yet; give `pointers`",
        ),
        (
            takes(&["cudaTextureObject_t", "cudaSurfaceObject_t"]),
            "takes a texture or a surface; describe it under [textures]",
        ),
        (takes(&["CUtensorMap"]), "takes a tensor map; give `tensor_map`"),
        (has_more_axes, "indexes by y or z, and the draft launches along x only"),
        (
            kernel.parent_kind() == "template_declaration",
            "is a template, and its arguments are guesses",
        ),
    ];
    caveats.into_iter().filter_map(|(applies, caveat)| applies.then_some(caveat)).collect()
}

/// The leading integer arguments of an attribute such as `__launch_bounds__(256, 2)`.
fn attribute(kernel: Node, name: &str) -> Vec<u32> {
    let (tokens, span) = (kernel.tree().tokens, kernel.span());
    let head =
        (0..span.start).rev().take_while(|&at| !matches!(&tokens[at].text[..], ";" | "{" | "}"));
    let start = head.last().unwrap_or(span.start);
    let mut words =
        tokens[start..span.end].iter().map(|token| &token.text[..]).take_while(|word| *word != "{");
    words.find(|word| *word == name);
    words.filter(|word| !matches!(*word, "(" | ",")).map_while(|word| word.parse().ok()).collect()
}

pub(super) fn draft(input: &mut Input, toolkit: Option<&str>) -> Result<DraftSetup> {
    let expanded = match toolkit::find(toolkit) {
        Ok(toolkit) => preprocess::run(input, &toolkit, input.targets.last().copied(), &[])?,
        Err(_) => None,
    };
    let source = Source::new(expanded.as_ref().unwrap_or(&input.text), "");
    let tree = source.parse();
    let names = Names::new(&tree);
    let (mut setup, mut caveats) = (Setup::default(), IndexSet::new());
    let is_kernel = |function: &Node| {
        function
            .tokens()
            .iter()
            .take_while(|token| token.text != "{")
            .any(|token| token.text == "__global__")
    };
    let mut statements = source.tokens.split(|token| matches!(&token.text[..], ";" | "{"));
    let has_dynamic_shared = statements.any(|statement| {
        ["extern", "__shared__"]
            .iter()
            .all(|word| statement.iter().any(|token| token.text == *word))
    });
    for kernel in tree.of_kind("function_definition").filter(is_kernel) {
        let parameters = kernel
            .descendants()
            .find(|node| node.kind() == "parameter_list")
            .into_iter()
            .flat_map(Node::children);
        let parameters = parameters
            .filter(|parameter| parameter.span().len() > 1 || parameter.first_word() != "void");
        let parameters = Vec::from_iter(parameters);
        let args = parameters.iter().map(|&it| argument(it, &names, &mut setup, 4)).collect();
        let name = qualified_name(kernel);
        caveats.extend(caveats_of(kernel, &parameters).iter().map(|it| format!("`{name}` {it}")));
        let (bounds, cluster) =
            (attribute(kernel, "__launch_bounds__"), attribute(kernel, "__cluster_dims__"));
        setup.launches.push(Launch {
            kernel: name,
            grid: std::array::from_fn(|axis| cluster.get(axis).map_or(1, |&side| side.max(1))),
            block: [bounds.first().map_or(THREADS, |&max| max.clamp(1, THREADS)), 1, 1],
            shared_bytes: if has_dynamic_shared { SHARED_BYTES } else { 0 },
            args,
            grouping: Default::default(),
            order: Default::default(),
        });
    }
    Ok(DraftSetup { setup, caveats })
}

/// The kernel's qualified name, with guessed template arguments.
fn qualified_name(kernel: Node) -> String {
    let namespaces = kernel
        .upwards()
        .filter(|around| around.kind() == "namespace_definition")
        .filter_map(|namespace| namespace.field("name"));
    let own = kernel.field("declarator").and_then(declared_name);
    let mut parts: Vec<_> = own
        .into_iter()
        .chain(namespaces)
        .map(|name| crate::shrink::source::spell(name.tokens()))
        .collect();
    parts.reverse();
    let guess = |parameter: Node| match parameter.first_word() {
        "typename" | "class" => "float".to_owned(),
        "bool" => "true".to_owned(),
        _ => THREADS.to_string(),
    };
    let template = kernel.parent().and_then(|parent| parent.field("parameters"));
    let arguments = template
        .map(|list| format!("<{}>", list.children().map(guess).collect::<Vec<_>>().join(", ")));
    parts.join("::") + &arguments.unwrap_or_default()
}

/// Guesses a declaration's element type, following at most `levels` type aliases.
fn scalar(declaration: Node, names: &Names, levels: u32) -> Scalar {
    use Scalar::*;
    let Some(kind) = declaration.field("type") else { return I32 };
    match kind.span().find_map(|at| names.at(at)) {
        Some(symbol) if symbol.sort == NameKind::TemplateParameter => return F32,
        Some(symbol) if symbol.sort == NameKind::Alias && levels > 0 => {
            return scalar(symbol.declarations[0].1, names, levels - 1);
        }
        _ => {}
    }
    let has = |parts: &[&str]| {
        kind.tokens().iter().any(|token| parts.iter().any(|part| token.text.contains(part)))
    };
    let (signed, unsigned) = match () {
        _ if has(&["bfloat16"]) => (Bf16, Bf16),
        _ if has(&["half"]) => (F16, F16),
        _ if has(&["float"]) => (F32, F32),
        _ if has(&["double"]) => (F64, F64),
        _ if has(&["char", "int8", "bool"]) => (I8, U8),
        _ if has(&["short", "int16"]) => (I16, U16),
        _ if has(&["long", "int64", "size_t", "ptr"]) => (I64, U64),
        _ => (I32, U32),
    };
    if has(&["unsigned", "uint", "size_t", "bool", "uchar"]) { unsigned } else { signed }
}

/// Guesses an argument for a parameter or member. `levels` limits how deeply structs nest.
fn argument(declaration: Node, names: &Names, setup: &mut Setup, levels: u32) -> Arg {
    let element = scalar(declaration, names, 4);
    if declaration.has_word("*") || declaration.has_word("[") {
        let name = declaration
            .field("declarator")
            .and_then(declared_name)
            .map_or("data", Node::first_word);
        // Integers may be used as indices, so they are distinct: equal ones would make a scatter
        // race.
        let is_read = declaration.has_word("const") || !element.is_float();
        let fill = if is_read { Fill::Iota { repeat: 1 } } else { Fill::Zeros };
        setup.buffers.entry(name.to_owned()).or_insert(Buffer::new(element, ELEMENTS, fill));
        return Arg::Pointer(Address { buffer: name.to_owned(), offset: 0 });
    }
    let class = declaration.field("type").and_then(|kind| {
        kind.span().find_map(|at| names.at(at).filter(|symbol| symbol.sort == NameKind::Class))
    });
    match class.and_then(|class| class.declarations.iter().find_map(|(_, node)| node.field("body")))
    {
        Some(body) if levels > 0 && body.kind() == "field_declaration_list" => {
            let members = body.children().filter(|member| {
                member.kind() == "field_declaration"
                    && !member.has_word("(")
                    && !member.has_word("static")
            });
            let each = members.flat_map(|member| member.fields("declarator").map(move |_| member));
            Arg::Struct(each.map(|member| argument(member, names, setup, levels - 1)).collect())
        }
        _ => Arg::Value(
            element,
            element.wrapped(if element.is_float() || element.size() == 1 {
                1
            } else {
                THREADS.into()
            }),
        ),
    }
}
