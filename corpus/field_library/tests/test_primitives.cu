// Each primitive on the device, against the host's portable arithmetic.
#include "testing.cuh"

using namespace ff;
using namespace testing;

template <typename F, typename Op>
static void compare_with_host(Op op, const char* what, const Stream& stream) {
    Random random(2);
    std::vector<F> a = random.elements<F>(29), b = random.elements<F>(29), want;
    for (const F& edge : {F::zero(), F::one(), -F::one()}) {
        a.push_back(edge);
        b.push_back(-F::one());
    }
    for (std::size_t i = 0; i < a.size(); ++i) {
        want.push_back(op(a[i], b[i]));
    }
    const Buffer<F> left(a, stream), right(b, stream);
    expect_equal(vector::zip<WarpConfig>(left, right, op, stream).download(stream), want, what);
}

template <typename F>
static void arithmetic_matches_the_host(const Stream& stream) {
    compare_with_host<F>(Difference{}, "differences", stream);
    compare_with_host<F>(Product{}, "products", stream);
    const F x = Random(3).element<F>();
    expect_equal(x * x.inverse(), F::one(), "an element times its inverse");
}

static void wide_products_have_every_limb(const Stream&) {
    const Limbs<2> most = Limbs<2>::from(~u64(0));
    expect(limbs::multiply(most, most) == Limbs<4>{{1, 0, ~1u, ~0u}}, "(2^64 - 1)^2");
    expect_equal(twice(BabyBear::from(7).halved()), BabyBear::from(7), "twice a half");
}

static void inversion_skips_zeros(const Stream& stream) {
    std::vector<KoalaBear> values = Random(4).elements<KoalaBear>(150), want;
    values[40] = KoalaBear::zero();
    for (const KoalaBear& value : values) {
        want.push_back(value.inverse());
    }
    Buffer<KoalaBear> buffer(values, stream);
    vector::invert(buffer, stream);
    expect_equal(buffer.download(stream), want, "inverses");
}

static void scans_and_dots_span_tiles(const Stream& stream) {
    const std::vector<Goldilocks> values = Random(5).elements<Goldilocks>(300);
    std::vector<Goldilocks> running;
    Goldilocks squares = Goldilocks::zero();
    for (const Goldilocks& value : values) {
        running.push_back(running.empty() ? value : running.back() * value);
        squares += square(value);
    }
    Buffer<Goldilocks> buffer(values, stream);
    expect_equal(vector::dot(buffer, buffer, stream), squares, "the sum of squares");
    vector::inclusive_scan(buffer, Product{}, stream);
    expect_equal(buffer.download(stream), running, "running products");
}

static void the_transform_evaluates(const Stream& stream) {
    const ntt::Domain<Goldilocks> domain(7, stream);
    const std::vector<Goldilocks> coefficients = Random(6).elements<Goldilocks>(domain.size());
    std::vector<Goldilocks> want;
    for (int i = 0; i < domain.size(); ++i) {
        want.push_back(horner(coefficients, power(domain.root(), u64(i))));
    }
    Columns<Goldilocks> columns = Columns<Goldilocks>::upload({coefficients}, stream);
    ntt::transform<WarpConfig>(columns, domain, ntt::Direction::Forward, stream);
    expect_equal(columns[0].download(stream), want, "values");
}

static void polynomials_multiply_and_open(const Stream& stream) {
    using F = BabyBear;
    Random random(9);
    const std::vector<F> a = random.elements<F>(25), b = random.elements<F>(20);
    const F point = random.element<F>();
    const Buffer<F> product = polynomial::multiply(Buffer<F>(a, stream), Buffer<F>(b, stream), stream);
    const polynomial::Opening<F> opening = polynomial::open<WarpConfig>(product, point, stream);
    expect_equal(opening.value, horner(a, point) * horner(b, point), "the product's value");
    expect_equal(horner(opening.quotient.download(stream), point),
                 horner(polynomial::derivative(product, stream).download(stream), point),
                 "the quotient at the point");
}

static void lookups_balance(const Stream& stream) {
    using F = BabyBear;
    Random random(10);
    std::vector<F> queries;
    for (int i = 0; i < 20; ++i) {
        queries.push_back(F::from(random.below(8)));
    }
    const Buffer<F> sums =
        lookup::range_check<WarpConfig>(Buffer<F>(queries, stream), 8, random.element<F>(), stream);
    expect_equal(sums.download(stream).back(), F::zero(), "the last running sum");
}

static void sumcheck_convinces(const Stream& stream) {
    using F = Mersenne31;
    Random random(7);
    const std::vector<std::vector<F>> factors{random.elements<F>(8), random.elements<F>(8)};
    F claim = F::zero();
    for (int i = 0; i < 8; ++i) {
        claim += factors[0][i] * factors[1][i];
    }
    sumcheck::Prover<F, 2, WarpConfig> prover(Columns<F>::upload(factors, stream), stream);
    while (!prover.is_done()) {
        const sumcheck::Round<F, 2> round = prover.next_round();
        expect_equal(round.at[0] + round.at[1], claim, "a round's sum");
        const F challenge = random.element<F>();
        claim = round.evaluate(challenge);
        prover.bind(challenge);
    }
    const std::array<F, 2> openings = prover.openings();
    expect_equal(openings[0] * openings[1], claim, "the last claim");
}

static void buckets_match_double_and_add(const Stream& stream) {
    using Point = Jacobian<bn254::G1>;
    constexpr int kBits = 4;
    Random random(8);
    std::vector<Affine<bn254::G1>> points;
    std::vector<Limbs<1>> scalars;
    Point next = Point::from(Affine<bn254::G1>::generator()), want = Point::zero();
    for (int i = 0; i < 5; ++i) {
        points.push_back(next.affine());
        expect(points.back().is_on_curve(), "a multiple of the generator is on the curve");
        scalars.push_back(Limbs<1>::from(random.below(1 << kBits)));
        want = want + next.times(scalars.back());
        next = next.doubled() + points.front();
    }
    const Buffer<Affine<bn254::G1>> bases(points, stream);
    const Buffer<Limbs<1>> factors(scalars, stream);
    expect_equal(msm::multiply<msm::Windows<2>>(bases, factors, kBits, stream), want, "the sum");
}

int main() {
    return run({
        arithmetic_matches_the_host<BabyBear>,
        arithmetic_matches_the_host<Goldilocks2>,
        arithmetic_matches_the_host<bn254::Scalar>,
        wide_products_have_every_limb,
        inversion_skips_zeros,
        scans_and_dots_span_tiles,
        the_transform_evaluates,
        polynomials_multiply_and_open,
        lookups_balance,
        sumcheck_convinces,
        buckets_match_double_and_add,
    });
}
