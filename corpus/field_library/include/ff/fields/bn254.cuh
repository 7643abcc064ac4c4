// The two fields of the BN254 curve.
#pragma once

#include "ff/fields/montgomery.cuh"

FF_NAMESPACE_BEGIN
namespace bn254 {

// The field of the coordinates.
struct BaseParameters {
    static constexpr int kLimbs = 8;

    static FF_HD constexpr Limbs<8> modulus() {
        return {{0xd87cfd47u, 0x3c208c16u, 0x6871ca8du, 0x97816a91u,
                 0x8181585du, 0xb85045b6u, 0xe131a029u, 0x30644e72u}};
    }

    static FF_HD constexpr Limbs<8> r() {
        return {{0xc58f0d9du, 0xd35d438du, 0xf5c70b3du, 0x0a78eb28u,
                 0x7879462cu, 0x666ea36fu, 0x9a07df2fu, 0x0e0a77c1u}};
    }

    static FF_HD constexpr Limbs<8> r_squared() {
        return {{0x538afa89u, 0xf32cfc5bu, 0xd44501fbu, 0xb5e71911u,
                 0x0a417ff6u, 0x47ab1effu, 0xcab8351fu, 0x06d89f71u}};
    }
};

// The field whose order is the group's.
struct ScalarParameters {
    static constexpr int kLimbs = 8;

    static FF_HD constexpr Limbs<8> modulus() {
        return {{0xf0000001u, 0x43e1f593u, 0x79b97091u, 0x2833e848u,
                 0x8181585du, 0xb85045b6u, 0xe131a029u, 0x30644e72u}};
    }

    static FF_HD constexpr Limbs<8> r() {
        return {{0x4ffffffbu, 0xac96341cu, 0x9f60cd29u, 0x36fc7695u,
                 0x7879462eu, 0x666ea36fu, 0x9a07df2fu, 0x0e0a77c1u}};
    }

    static FF_HD constexpr Limbs<8> r_squared() {
        return {{0xae216da7u, 0x1bb8e645u, 0xe35c59e3u, 0x53fe3ab1u,
                 0x53bb8085u, 0x8c49833du, 0x7f4e44a5u, 0x0216d0b1u}};
    }
};

using Base = Montgomery<BaseParameters>;
using Scalar = Montgomery<ScalarParameters>;

}  // namespace bn254
FF_NAMESPACE_END
