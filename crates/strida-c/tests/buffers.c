/* Buffers, and handles that threads share. */

#include "check.h"

#include <pthread.h>
#include <time.h>

enum { THREADS = 4, ROUNDS = 200 };

static strida_tensor *out;

static strida_buffer *buffer_of(strida_tensor *x) {
    strida_buffer *buffer;
    OK(buffer_new, x, &buffer);
    return buffer;
}

static void views_share_writes_and_reads_are_snapshots(void) {
    strida_buffer *matrix = buffer_of(INTS("2 3", 1, 2, 3, 4, 5, 6)), *views[7], *refused;
    strida_tensor *before = OP(buffer_read, matrix);
    OK(buffer_permute, matrix, LIST(1, 0), &views[0]);
    OK(buffer_slice, views[0], ITEMS(strida_selector, {STRIDA_SELECT_AT, 1}), &views[1]);
    OK(buffer_flip, views[1], LIST(0), &views[2]);
    OK(buffer_base, views[2], &views[3]);
    OK(buffer_reshape, matrix, LIST(3, -1), &views[4]);
    OK(buffer_as_strided, matrix, LIST(2), LIST(-5), 5, &views[5]);
    OK(buffer_broadcast_to, views[5], LIST(2, 2), &views[6]);
    CHECK(strida_buffer_dtype(views[2]) == STRIDA_I64 && strida_buffer_byte_size(views[2]) == 16);
    CHECK(strida_buffer_rank(views[2]) == 1 && strida_buffer_shape(views[2])[0] == 2);
    CHECK(strida_buffer_strides(views[2])[0] == -3 && strida_buffer_offset(views[2]) == 4);

    OK(buffer_write, views[2], NONE, INTS("2", 50, 20));
    OK(buffer_write, views[4], ITEMS(strida_selector, {STRIDA_SELECT_TENSOR, .tensor = INTS("1", 1)}), INTS("", 0));
    OK(buffer_update, views[5], STRIDA_BINARY_SUBTRACT, INTS("", 10));
    EXPECT(OP(buffer_read, views[3]), "6", -9, 20, 0, 0, 50, -4);
    EXPECT(OP(buffer_read, views[6]), "2 2", -4, -9, -4, -9);
    EXPECT(before, "2 3", 1, 2, 3, 4, 5, 6);
    FAILS(VALUE, "repeats", buffer_write, views[6], NONE, INTS("", 0));
    FAILS(SHAPE, "strides cannot", buffer_reshape, views[0], LIST(6), &refused);

    int64_t values[2];
    OK(buffer_copy_to, views[2], views[5]);
    OK(buffer_to_bytes, views[5], values, sizeof values);
    CHECK(values[0] == 50 && values[1] == 20);

    OK(buffer_discard, views[1]);
    FAILS(VALUE, "freed", buffer_read, matrix, &out);
    FAILS(VALUE, "freed", buffer_lock, matrix, NULL, NULL);
    strida_buffer_release(matrix);
    for (int i = 0; i < COUNT(views); i++)
        strida_buffer_release(views[i]);
}

static void a_pin_gives_the_memory_without_a_lock(void) {
    strida_buffer *buffer = buffer_of(DOUBLES("2", 1, 2));
    strida_pin *pin;
    OK(buffer_pin, buffer, &pin);
    double *values = strida_pin_data(pin);
    CHECK(strida_pin_is_writable(pin));
    values[0] = 3;
    OK(buffer_update, buffer, STRIDA_BINARY_ADD, DOUBLES("", 10));
    FAILS(VALUE, "another library", buffer_lock, buffer, NULL, NULL);
    strida_buffer_release(buffer);
    CHECK(values[0] == 13 && values[1] == 12);
    strida_pin_release(pin);
}

struct lock {
    strida_buffer *buffer;
    void *data;
};

static void *write_late_and_unlock(void *argument) {
    struct lock *lock = argument;
    nanosleep(&(struct timespec){.tv_nsec = 20000000}, NULL);
    *(double *)lock->data = 7;
    CHECK(strida_buffer_unlock(lock->buffer, NULL) == STRIDA_OK);
    return NULL;
}

/* A goroutine that holds the lock moves away, and another that uses the buffer takes over its thread. */
static void a_lock_belongs_to_no_thread(void) {
    struct lock lock = {buffer_of(DOUBLES("2", 1, 2))};
    strida_buffer *view;
    pthread_t thread;
    int64_t size;
    OK(buffer_lock, lock.buffer, &lock.data, &size);
    CHECK(size == 16 && pthread_create(&thread, NULL, write_late_and_unlock, &lock) == 0);
    EXPECT(OP(buffer_read, lock.buffer), "2", 7, 2);
    pthread_join(thread, NULL);
    FAILS(VALUE, "not locked", buffer_unlock, lock.buffer);

    OK(buffer_base, lock.buffer, &view);
    OK(buffer_lock, view, &lock.data, NULL);
    *(double *)lock.data = 8;
    strida_buffer_release(view);
    EXPECT(OP(buffer_read, lock.buffer), "2", 8, 2);
    strida_buffer_release(lock.buffer);
}

static void the_handle_with_the_lock_does_not_wait_for_itself(void) {
    strida_buffer *buffer = buffer_of(DOUBLES("", 1));
    strida_context *context;
    OK(buffer_lock, buffer, NULL, NULL);
    OK(buffer_context, buffer, &context);
    CHECK(strida_context_equal(context, NULL));
    FAILS(VALUE, "unlock it first", buffer_discard, buffer);
    OK(buffer_unlock, buffer);
    OK(buffer_discard, buffer);
    strida_context_release(context);
    strida_buffer_release(buffer);
}

struct shared {
    strida_buffer *total;
    strida_tensor *one;
};

static void *add_under_the_lock(void *argument) {
    struct shared *shared = argument;
    for (int round = 0; round < ROUNDS; round++) {
        strida_tensor *one = strida_tensor_retain(shared->one), *two;
        strida_scalar value;
        void *total;
        CHECK(!strida_add(one, one, &two, NULL) && !strida_to_scalar(two, &value, NULL));
        CHECK(!strida_buffer_lock(shared->total, &total, NULL, NULL));
        *(double *)total += value.real;
        CHECK(!strida_buffer_unlock(shared->total, NULL));
        strida_tensor_release(one);
        strida_tensor_release(two);
    }
    return NULL;
}

static void threads_share_handles(void) {
    struct shared shared = {buffer_of(DOUBLES("", 0)), DOUBLES("", 1)};
    pthread_t threads[THREADS];
    for (int i = 0; i < THREADS; i++)
        CHECK(pthread_create(&threads[i], NULL, add_under_the_lock, &shared) == 0);
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
    EXPECT(OP(buffer_read, shared.total), "", 2 * THREADS * ROUNDS);
    strida_buffer_release(shared.total);
}

void test_buffers(void) {
    RUN(views_share_writes_and_reads_are_snapshots);
    RUN(a_pin_gives_the_memory_without_a_lock);
    RUN(a_lock_belongs_to_no_thread);
    RUN(the_handle_with_the_lock_does_not_wait_for_itself);
    RUN(threads_share_handles);
}
