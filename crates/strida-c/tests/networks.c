/* Layers, losses, windows and quantised weights. */

#include "check.h"

static strida_tensor *a, *b;

static void softmax_and_norms(void) {
    strida_tensor *logs = DOUBLES("2 1", log(1), log(3)), *x = DOUBLES("1 2", 1, 7);
    strida_tensor *weight = DOUBLES("2", 2, 3), *bias = DOUBLES("2", 10, 20);
    EXPECT(OP(softmax, logs, 0), "2 1", 0.25, 0.75);
    EXPECT(OP(log_softmax, logs, 0), "2 1", log(0.25), log(0.75));
    EXPECT(OP(logsumexp, logs, LIST(0), false), "1", log(4));
    EXPECT(OP(layer_norm, x, -1, NULL, NULL, 16), "1 2", -0.6, 0.6);
    EXPECT(OP(layer_norm, x, 1, weight, bias, 0), "1 2", 8, 23);
    EXPECT(OP(rms_norm, x, 1, weight, 0), "1 2", 0.4, 4.2);
    OK(batch_statistics, x, 0, &a, &b);
    EXPECT(keep(a), "1", 4);
    EXPECT(keep(b), "1", 9);
    EXPECT(OP(batch_norm, x, 0, NULL, NULL, NULL, NULL, 0), "1 2", -1, 1);
    EXPECT(OP(batch_norm, x, 1, DOUBLES("2", 0, 1), DOUBLES("2", 4, 9), weight, bias, 0), "1 2", 11, 26);
    FAILS(VALUE, "together", batch_norm, x, 1, weight, NULL, NULL, NULL, 0, &a);
}

static void losses_and_dropout(void) {
    strida_tensor *x = DOUBLES("2", 1, 3), *zero = DOUBLES("", 0), *key = OP(random_key, NULL, 1);
    EXPECT(OP(mse, x, zero, STRIDA_LOSS_MEAN), "", 5);
    EXPECT(OP(mse, x, zero, STRIDA_LOSS_SUM), "", 10);
    strida_tensor *logits = DOUBLES("2 2", 0, log(3), 0, log(3)), *classes = INTS("2", 0, 1);
    EXPECT(OP(cross_entropy, logits, classes, STRIDA_LOSS_NONE, NULL), "2", -log(0.25), -log(0.75));
    EXPECT(OP(cross_entropy, logits, classes, STRIDA_LOSS_MEAN, &(int64_t){0}), "", -log(0.75));
    SAME(OP(dropout, OP(ones, NULL, LIST(32), STRIDA_F64), 0.75, key),
         OP(multiply, OP(random_bernoulli, key, LIST(32), 0.25), DOUBLES("", 4)));
}

static void attention_and_rope(void) {
    strida_tensor *q = DOUBLES("2 1", 1, 1), *k = DOUBLES("2 1", 0, log(3)), *v = DOUBLES("2 1", 0, 20);
    EXPECT(OP(attention, q, k, v, NULL), "2 1", 15, 15);
    EXPECT(OP(attention, q, k, v, &(strida_attention_options){.causal = true, .scale = 2}), "2 1", 0, 18);
    EXPECT(OP(attention, q, k, v, &(strida_attention_options){.mask = BOOLS("2", 0, 1)}), "2 1", 20, 20);

    strida_tensor *x = DOUBLES("1 4", 1, 1, 0, 0);
    EXPECT(OP(rope, x, &(strida_rope_options){.offset = 1}), "1 4", cos(1), cos(0.01), sin(1), sin(0.01));
    EXPECT(OP(rope, x, &(strida_rope_options){.positions = INTS("1", 2), .base = 4}), "1 4", cos(2), cos(1), sin(2),
           sin(1));
    strida_tensor *first_pair = OP(rope, x, &(strida_rope_options){.offset = 1, .width = 2});
    EXPECT(first_pair, "1 4", cos(1) - sin(1), cos(1) + sin(1), 0, 0);
    SAME(OP(rope, x, &(strida_rope_options){.offset = 1, .interleaved = true}), first_pair);
}

static void windows(void) {
    strida_tensor *x = DOUBLES("1 1 5", 1, 2, 3, 4, 5), *weight = DOUBLES("1 1 2", 10, 1);
    strida_window_options sparse = {.stride = LIST(3), .dilation = LIST(2), .padding = ITEMS(strida_edges, {1, 0})};
    strida_window_options same = {.pad_same = true};
    EXPECT(OP(unfold, x, LIST(2), &sparse), "1 2 2", 0, 3, 2, 5);
    EXPECT(OP(fold, OP(unfold, x, LIST(2), NULL), LIST(5), LIST(2), NULL), "1 1 5", 1, 4, 6, 8, 5);
    EXPECT(OP(conv, x, weight, DOUBLES("1", 100), 1, &sparse), "1 1 2", 102, 135);
    EXPECT(OP(conv, x, weight, NULL, 1, &same), "1 1 5", 12, 23, 34, 45, 50);
    EXPECT(OP(conv, DOUBLES("1 2 1", 1, 2), DOUBLES("2 1 1", 3, 4), NULL, 2, NULL), "1 2 1", 3, 8);
    EXPECT(OP(conv_transpose, DOUBLES("1 1 2", 1, 2), weight, NULL, 1, &(strida_window_options){.stride = LIST(2)},
              LIST(1)),
           "1 1 5", 10, 1, 20, 2, 0);
    EXPECT(OP(max_pool, x, LIST(2), NULL, true), "1 1 3", 2, 4, 5);
    EXPECT(OP(avg_pool, x, LIST(2), &same, false, true), "1 1 3", 1.5, 3.5, 2.5);
    EXPECT(OP(avg_pool, x, LIST(2), &same, false, false), "1 1 3", 1.5, 3.5, 5);
    sparse.pad_same = true;
    FAILS(VALUE, "both", unfold, x, LIST(2), &sparse, &a);
}

static void quantised_weights(void) {
    strida_tensor *x = FLOATS("2 2", 7, -3, 2, 14), *ones = FLOATS("2", 1, 1);
    strida_quantized *q, *rebuilt, *turned, *repacked;
    OK(quantize, x, &(strida_scheme){STRIDA_QUANT_INT4, STRIDA_SCALE_F16, LIST(STRIDA_WHOLE_AXIS)}, NULL, &q);
    strida_scheme scheme = strida_quantized_scheme(q);
    CHECK(scheme.format == STRIDA_QUANT_INT4 && scheme.scale_type == STRIDA_SCALE_F16);
    CHECK(scheme.block_rank == 1 && scheme.block[0] == STRIDA_WHOLE_AXIS);
    CHECK(strida_quantized_rank(q) == 2 && strida_quantized_shape(q)[1] == 2 && strida_quantized_byte_size(q) == 10);
    EXPECT(OP(matmul_quantized, ones, q), "2", 9, 11);
    EXPECT(OP(quantized_matmul, q, ones), "2", 4, 16);
    EXPECT(OP(quantized_take, q, INTS("1", 1), 0), "1 2", 2, 14);

    int64_t axis;
    OK(quantized_parts, q, &a, &b, &axis);
    EXPECT(keep(a), "2 1", 0xd7, 0x71);
    EXPECT(keep(b), "2 1", 1, 2);
    OK(quantized_from_parts, LIST(2, 2), &scheme, a, b, axis, &rebuilt);
    OK(quantized_permute, rebuilt, LIST(1, 0), &turned);
    OK(quantized_pack_along, turned, 1, &repacked);
    SAME(OP(dequantize, repacked), OP(transpose, x));
    strida_quantized_release(q);
    strida_quantized_release(rebuilt);
    strida_quantized_release(turned);
    strida_quantized_release(repacked);

    OK(quantize, x, NULL, FLOATS("", 0.0625), &q);
    EXPECT(OP(dequantize, q), "2 2", 7, -3, 2, 127 * 0.0625);
    CHECK(strida_quantized_scheme(q).block == NULL);
    strida_quantized_release(q);
    FAILS(VALUE, "negative", quantize, x, &(strida_scheme){.block = LIST(-2)}, NULL, &q);
}

void test_networks(void) {
    RUN(softmax_and_norms);
    RUN(losses_and_dropout);
    RUN(attention_and_rope);
    RUN(windows);
    RUN(quantised_weights);
}
