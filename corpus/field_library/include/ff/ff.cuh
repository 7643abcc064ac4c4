// The whole library.
#pragma once

#include "ff/config.cuh"
#include "ff/curves/msm.cuh"
#include "ff/fields/bn254.cuh"
#include "ff/fields/extension.cuh"
#include "ff/fields/goldilocks.cuh"
#include "ff/fields/mersenne.cuh"
#include "ff/fields/small_prime.cuh"
#include "ff/hash/merkle.cuh"
#include "ff/poly/fri.cuh"
#include "ff/poly/lookup.cuh"
#include "ff/poly/ntt.cuh"
#include "ff/poly/polynomial.cuh"
#include "ff/poly/sumcheck.cuh"
#include "ff/poly/vector.cuh"
#include "ff/sparse/r1cs.cuh"
