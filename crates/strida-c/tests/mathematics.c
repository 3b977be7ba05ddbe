/* Contractions, linear algebra, Fourier transforms and random numbers. */

#include "check.h"

static strida_tensor *a, *b, *c, *d;

static strida_tensor *square(void) { return DOUBLES("2 2", 1, 2, 3, 4); }
static strida_tensor *tall(void) { return DOUBLES("3 2", 3, 0, 0, -4, 0, 0); }

static void contractions(void) {
    strida_tensor *x = square(), *y = DOUBLES("2 2", 5, 6, 7, 8);
    EXPECT(OP(matmul, x, y), "2 2", 19, 22, 43, 50);
    EXPECT(OP(einsum, "ij,jk->ki", TENSORS(x, y)), "2 2", 19, 43, 22, 50);
    EXPECT(OP(vecdot, x, y, 0), "2", 26, 44);
    strida_dot_config diagonal = {
        .lhs_contracting = LIST(1), .rhs_contracting = LIST(0), .lhs_batch = LIST(0), .rhs_batch = LIST(1)};
    EXPECT(OP(dot_general, x, y, &diagonal), "2", 19, 50);
    EXPECT(OP(kron, DOUBLES("2", 1, 2), DOUBLES("2", 3, 5)), "4", 3, 5, 6, 10);
    EXPECT(OP(outer, DOUBLES("2", 1, 2), DOUBLES("2", 3, 5)), "2 2", 3, 5, 6, 10);
    EXPECT(OP(cross, DOUBLES("3", 1, 0, 0), DOUBLES("3", 0, 1, 0), 0), "3", 0, 0, 1);
}

static void factors_multiply_back(void) {
    strida_tensor *x = square();
    EXPECT(OP(cholesky, DOUBLES("2 2", 4, 2, 99, 10), STRIDA_UPPER), "2 2", 2, 1, 0, 3);
    OK(lu, x, &a, &b, &c, &d);
    SAME(OP(matmul, keep(a), x), OP(matmul, keep(b), keep(c)));
    EXPECT(keep(d), "", -1);
    OK(lu_packed, x, &a, &b, NULL);
    EXPECT(keep(a), "2 2", 3, 4, 1.0 / 3, 2.0 / 3);
    EXPECT(keep(b), "2", 1, 0);

    OK(qr, tall(), STRIDA_EXTENT_FULL, &a, &b);
    SAME(OP(matmul, keep(a), keep(b)), tall());
    CHECK(strida_tensor_shape(a)[1] == 3);
    EXPECT(OP(abs, OP(qr_r, tall())), "2 2", 3, 0, 0, 4);
    OK(qr_split, tall(), LIST(1), &a, &b);
    SAME(OP(matmul, keep(a), keep(b)), OP(adjoint, tall()));

    OK(svd, tall(), STRIDA_EXTENT_THIN, &a, &b, &c);
    SAME(OP(matmul, OP(multiply, keep(a), keep(b)), keep(c)), tall());
    EXPECT(OP(svdvals, tall()), "2", 4, 3);
    OK(svd_split, tall(), LIST(0), &(strida_truncation){.max_rank = 1}, NULL, &b, NULL, &d);
    EXPECT(keep(b), "1", 4);
    EXPECT(keep(d), "", 9.0 / 25);
    OK(svd_split, tall(), LIST(0), &(strida_truncation){.cutoff = 0.5}, NULL, &b, NULL, NULL);
    EXPECT(keep(b), "1", 4);
}

static void eigenvectors_are_only_scaled(void) {
    strida_tensor *lower = DOUBLES("2 2", 2, 0, 1, 2), *x = square();
    OK(eigh, lower, STRIDA_LOWER, &a, &b);
    EXPECT(keep(a), "2", 1, 3);
    SAME(OP(matmul, DOUBLES("2 2", 2, 1, 1, 2), keep(b)), OP(multiply, b, a));
    EXPECT(OP(eigvalsh, lower, STRIDA_UPPER), "2", 2, 2);
    OK(eig, x, &a, &b);
    SAME(OP(real, OP(matmul, x, keep(b))), OP(real, OP(multiply, b, keep(a))));
    EXPECT(OP(sort, OP(real, OP(eigvals, x)), 0, false), "2", (5 - sqrt(33)) / 2, (5 + sqrt(33)) / 2);
}

static void solves(void) {
    strida_tensor *x = square(), *column = DOUBLES("2 1", 5, 12);
    EXPECT(OP(solve, x, DOUBLES("2", 5, 11)), "2", 1, 2);
    EXPECT(OP(inv, x), "2 2", -2, 1, 1.5, -0.5);
    EXPECT(OP(triangular_solve, x, column, NULL), "2 1", 5, -0.75);
    EXPECT(OP(triangular_solve, x, column, &(strida_triangular_options){.triangle = STRIDA_UPPER}), "2 1", -1, 3);
    EXPECT(OP(triangular_solve, x, column, &(strida_triangular_options){.transpose = STRIDA_TRANSPOSE}), "2 1", -4, 3);
    EXPECT(OP(triangular_solve, x, column, &(strida_triangular_options){.unit_diagonal = true}), "2 1", 5, -3);
    EXPECT(OP(triangular_solve, x, DOUBLES("1 2", 5, 12), &(strida_triangular_options){.side = STRIDA_RIGHT}), "1 2",
           -4, 3);

    OK(lstsq, tall(), DOUBLES("3 1", 3, 8, 5), NULL, &a, &b, &c, &d);
    EXPECT(keep(a), "2 1", 1, -2);
    EXPECT(keep(b), "1", 25);
    EXPECT(keep(c), "", 2);
    EXPECT(keep(d), "2", 4, 3);
    EXPECT(OP(pinv, tall(), &(double){0.9}), "2 3", 0, 0, 0, 0, -0.25, 0);
    EXPECT(OP(matrix_rank, tall(), &(double){0.9}), "", 1);
}

static void measures(void) {
    strida_tensor *x = square();
    EXPECT(OP(det, x), "", -2);
    OK(slogdet, x, &a, &b);
    EXPECT(keep(a), "", -1);
    EXPECT(keep(b), "", log(2));
    EXPECT(OP(vector_norm, x, INFINITY, LIST(1), true), "2 1", 2, 4);
    const double largest = sqrt(15 + sqrt(221)), norms[] = {sqrt(30), sqrt(34), largest, 2 / largest, 6, 4, 7, 3};
    for (strida_norm norm = STRIDA_NORM_FROBENIUS; norm <= STRIDA_NORM_MIN_ROW; norm++)
        EXPECT(OP(matrix_norm, x, norm), "", norms[norm]);
    EXPECT(OP(cond, tall(), STRIDA_NORM_SPECTRAL), "", 4.0 / 3);
    EXPECT(OP(diagonal, x, -1), "1", 3);
    EXPECT(OP(trace, x, 0), "", 5);
    EXPECT(OP(matrix_power, x, 2), "2 2", 7, 10, 15, 22);
    EXPECT(OP(expm, DOUBLES("2 2", 0, 3, 0, 0)), "2 2", 1, 3, 0, 1);
}

static void fourier_transforms(void) {
    strida_tensor *x = DOUBLES("4", 1, 2, 3, 4), *spectrum = OP(fft, x, EVERY_AXIS, NULL), *odd = DOUBLES("3", 1, 2, 4);
    EXPECT(OP(imag, spectrum), "4", 0, 2, 0, -2);
    const double scales[] = {1, 2, 4, 4};
    for (strida_scaling scaling = STRIDA_SCALING_BACKWARD; scaling <= STRIDA_SCALING_NONE; scaling++) {
        strida_tensor *back = OP(ifft, spectrum, LIST(0), &(strida_fft_options){.scaling = scaling});
        SAME(OP(real, back), OP(multiply, x, DOUBLES("", scales[scaling])));
    }
    EXPECT(OP(real, OP(rfft, square(), LIST(0, 1), &(strida_fft_options){LIST(0, 1)})), "2 1", 4, -2);
    SAME(OP(irfft, OP(rfft, odd, LIST(0), NULL), LIST(0), &(strida_fft_options){LIST(3)}), odd);
    SAME(OP(hfft, OP(ihfft, x, LIST(0), NULL), LIST(0), NULL), x);
    EXPECT(OP(fftshift, odd, EVERY_AXIS), "3", 4, 1, 2);
    EXPECT(OP(ifftshift, odd, LIST(0)), "3", 2, 4, 1);
    EXPECT(OP(fftfreq, NULL, 4, 0.5, STRIDA_F32), "4", 0, 0.5, -1, -0.5);
    EXPECT(OP(rfftfreq, NULL, 4, 0.5, STRIDA_F32), "3", 0, 0.5, 1);
}

static void threefry_gives_the_published_words(void) {
    uint32_t words[2];
    strida_tensor *zeros = OP(zeros, NULL, LIST(2), STRIDA_U32);
    OK(to_bytes, OP(threefry, zeros, zeros), STRIDA_ROW_MAJOR, words, sizeof words);
    CHECK(words[0] == 0x6b200159 && words[1] == 0x99ba4efe);
}

static double mean(strida_tensor *x) {
    strida_scalar value;
    OK(to_scalar, OP(mean, x, EVERY_AXIS, false), &value);
    return value.real;
}

static void draws_follow_their_distributions(void) {
    strida_tensor *key = OP(random_key, NULL, (UINT64_C(3) << 32) + 5), *count = INTS("5", 0, 1, 2, 3, 4);
    EXPECT(key, "2", 3, 5);
    SAME(OP(take, OP(random_split, key, LIST(3)), INTS("", 2), 0), OP(random_fold_in, key, 2));
    /* Each margin is over five standard errors. */
    CHECK(fabs(mean(OP(random_uniform, key, LIST(4000), 2, 4, STRIDA_F32)) - 3) < 0.05);
    CHECK(fabs(mean(OP(square, OP(random_normal, key, LIST(4000), STRIDA_F64))) - 1) < 0.12);
    CHECK(fabs(mean(OP(random_bits, key, LIST(4000), STRIDA_U8)) - 127.5) < 6);
    CHECK(fabs(mean(OP(random_bernoulli, key, LIST(4000), 0.25)) - 0.25) < 0.04);
    EXPECT(OP(random_integers, key, LIST(2), strida_scalar_int(-7), strida_scalar_int(-6), STRIDA_I8), "2", -7, -7);
    EXPECT(OP(random_categorical, key, DOUBLES("2", -INFINITY, 0), 0, LIST(3)), "3", 1, 1, 1);
    EXPECT(OP(random_categorical, key, DOUBLES("2 1", -INFINITY, 0), 0, NONE), "1", 1);
    SAME(OP(random_shuffle, key, count, 0), OP(random_permutation, key, 5));
    FAILS(VALUE, "`high`", random_integers, key, NONE, strida_scalar_int(0), strida_scalar_float(2), STRIDA_I8, &a);
    FAILS(DTYPE, "key", random_normal, INTS("2", 3, 5), NONE, STRIDA_F32, &a);
}

void test_mathematics(void) {
    RUN(contractions);
    RUN(factors_multiply_back);
    RUN(eigenvectors_are_only_scaled);
    RUN(solves);
    RUN(measures);
    RUN(fourier_transforms);
    RUN(threefry_gives_the_published_words);
    RUN(draws_follow_their_distributions);
}
