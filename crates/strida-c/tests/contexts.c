/* Contexts, and their memory. */

#include "check.h"

static strida_tensor *out;

static bool is_in(strida_tensor *x, strida_context *expected) {
    strida_context *context;
    OK(tensor_context, x, &context);
    bool is_equal = strida_context_equal(context, expected);
    strida_context_release(context);
    return is_equal;
}

static void results_stay_in_their_context_and_its_limits(void) {
    strida_context *context, *found;
    strida_buffer *buffer, *moved;
    int64_t live, pooled, peak;
    OK(context_cpu, &(strida_cpu_options){.threads = 3, .memory_limit = 1 << 20}, &context);
    CHECK(strida_context_threads(context) == 3 && strcmp(strida_context_device(context), "cpu") == 0);
    strida_tensor *x = OP(ones, context, LIST(256, 256), STRIDA_F32);
    OK(context_memory, context, &live, NULL, NULL);
    CHECK(live == 256 << 10 && is_in(OP(exp, x), context) && !is_in(x, NULL));
    CHECK(is_in(OP(to_context, x, NULL), NULL) && is_in(OP(ones, NULL, NONE, STRIDA_F32), NULL));
    FAILS(MEMORY, "tile", tile, x, LIST(2, 2), &out);

    OK(buffer_new, DOUBLES("", 1), &buffer);
    OK(buffer_to_context, buffer, context, &moved);
    OK(buffer_context, moved, &found);
    CHECK(strida_context_equal(found, context));
    strida_context_release(found);
    strida_buffer_release(buffer);
    strida_buffer_release(moved);

    release_kept();
    OK(context_memory, context, &live, &pooled, &peak);
    CHECK(live == 0 && pooled >= 256 << 10 && peak >= 256 << 10);
    strida_context_trim(context);
    OK(context_memory, context, NULL, &pooled, &peak);
    CHECK(pooled == 0 && peak == 0);
    strida_context_release(context);
}

struct heap {
    int released;
    size_t bytes, misalignment;
};

static void *allocate(void *user_data, size_t size, size_t alignment) {
    struct heap *heap = user_data;
    void *memory;
    CHECK(posix_memalign(&memory, alignment, size + heap->misalignment) == 0);
    heap->bytes += size;
    return (char *)memory + heap->misalignment;
}

static void deallocate(void *user_data, void *memory, size_t size) {
    struct heap *heap = user_data;
    heap->bytes -= size;
    free((char *)memory - heap->misalignment);
}

static void an_allocator_lives_as_long_as_its_tensors(void) {
    struct heap heap = {0};
    strida_cpu_options options = {1, -1, 0, allocate, deallocate, &heap, count_release};
    strida_context *context;
    OK(context_cpu, &options, &context);
    heap.misalignment = 16;
    FAILS(MEMORY, "zeros: `allocate` gave memory without the alignment of 64", zeros, context, LIST(100000), STRIDA_U8,
          &out);
    heap.misalignment = 0;
    OP(zeros, context, LIST(100000), STRIDA_U8);
    release_kept();
    CHECK(heap.bytes == 0);
    OP(zeros, context, LIST(100000), STRIDA_U8);
    strida_context_release(context);
    CHECK(heap.bytes >= 100000 && heap.released == 0);
    release_kept();
    CHECK(heap.bytes == 0 && heap.released == 1);

    options.deallocate = NULL;
    FAILS(VALUE, "only one", context_cpu, &options, &context);
    options.threads = -1;
    FAILS(VALUE, "`threads`", context_cpu, &options, &context);
    CHECK(heap.released == 3);
}

static strida_status make_ones(void *dtype, strida_error **failure) {
    return strida_ones(NULL, NONE, *(strida_dtype *)dtype, &out, failure);
}

static void a_scope_is_the_default_until_it_ends(void) {
    strida_context *context;
    OK(context_cpu, NULL, &context);
    OK(context_scope, context, make_ones, &(strida_dtype){STRIDA_F32});
    CHECK(is_in(keep(out), context));
    FAILS(VALUE, "strida_ones: `dtype`", context_scope, context, make_ones, &(strida_dtype){-1});
    CHECK(!strida_context_equal(NULL, context));
    strida_context_release(context);
}

void test_contexts(void) {
    RUN(results_stay_in_their_context_and_its_limits);
    RUN(an_allocator_lives_as_long_as_its_tensors);
    RUN(a_scope_is_the_default_until_it_ends);
}
