// The first steps of a proof, for a small circuit: apply the constraints to the witness,
// interpolate, extend, commit and fold.
#include "testing.cuh"

using namespace ff;
using namespace testing;

using F = BabyBear;

constexpr int kLogHeight = 5;
constexpr int kHeight = 1 << kLogHeight;

// Each gate multiplies two sums of earlier wires.
static r1cs::Builder random_circuit() {
    Random random(1);
    r1cs::Builder builder;
    for (const F& value : random.elements<F>(6)) {
        builder.input(value);
    }
    const auto combination = [&](int terms) {
        r1cs::Combination sum;
        for (int i = 0; i < terms; ++i) {
            const int wire = random.below(int(builder.witness().size()));
            sum.push_back({wire, F::from(1 + random.below(7))});
        }
        return sum;
    };
    while (builder.constraints() < kHeight - 2) {
        const r1cs::Combination left = combination(5 + random.below(5));
        builder.product(left, combination(2));
    }
    return builder;
}

static void challenges_are_powers(const Stream& stream) {
    const F ratio = F::from(5);
    std::vector<F> want{F::one()};
    while (want.size() < kHeight) {
        want.push_back(want.back() * ratio);
    }
    expect_equal(vector::powers(F::one(), ratio, kHeight, stream).download(stream), want, "powers");
}

static void the_witness_satisfies_the_circuit(const Stream& stream) {
    const r1cs::Builder builder = random_circuit();
    const r1cs::System system(builder, stream);
    const Columns<F> applied = system.apply(Buffer<F>(builder.witness(), stream), stream);
    for (int side = 0; side < 3; ++side) {
        std::vector<F> want(kHeight, F::zero());
        for (const sparse::Entry& entry : builder.entries(side)) {
            want[entry.row] += entry.coefficient * builder.witness()[entry.column];
        }
        expect_equal(applied[side].download(stream), want, std::string(1, "ABC"[side]) + "w");
    }
    expect_equal(r1cs::residuals(applied, stream).download(stream),
                 std::vector<F>(kHeight, F::zero()), "residuals");
}

static void the_extended_trace_opens_and_folds(const Stream& stream) {
    const r1cs::Builder builder = random_circuit();
    const r1cs::System system(builder, stream);
    Columns<F> trace = system.apply(Buffer<F>(builder.witness(), stream), stream);
    ntt::transform(trace, ntt::Domain<F>(kLogHeight, stream), ntt::Direction::Inverse, stream);

    const ntt::Domain<F> domain(kLogHeight + 1, stream);
    const Columns<F> extended = ntt::evaluate_on_coset(trace, domain, F::generator(), stream);
    hash::upload_constants();
    const merkle::Tree<> tree(extended, stream);
    hash::Transcript transcript;
    transcript.observe(tree.root());

    fri::Coset<F> coset{F::generator(), domain.root()};
    const int row = transcript.index_below(domain.size());
    std::vector<F> opened;
    for (const std::vector<F>& coefficients : trace.download(stream)) {
        opened.push_back(horner(coefficients, coset.point(row)));
    }
    expect(tree.open(row).leads_to(tree.root(), opened), "the path leads to the root");

    // As many folds as the degree has bits leave a constant.
    Buffer<BabyBear4> layer = fri::combine(extended, transcript.challenge(), stream);
    for (int round = 0; round < kLogHeight; ++round) {
        layer = fri::fold<WarpConfig>(layer, coset, transcript.challenge(), stream);
        coset = coset.squared();
    }
    const std::vector<BabyBear4> last = layer.download(stream);
    expect_equal(last[1], last[0], "the last layer");
}

int main() {
    return run({
        challenges_are_powers,
        the_witness_satisfies_the_circuit,
        the_extended_trace_opens_and_folds,
    });
}
