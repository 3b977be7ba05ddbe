/* Devices. These need a GPU, for which Mesa's software driver will do. */

#include "check.h"

static strida_tensor *out;
static strida_context *gpu;

static bool is_on(strida_tensor *x, const char *device) { return strcmp(strida_tensor_device(x), device) == 0; }

static void devices_have_names(void) {
    int64_t count = strida_device_count();
    CHECK(count >= 2 && strcmp(strida_device_name(0), "cpu") == 0 && strcmp(strida_device_name(1), "gpu") == 0);
    CHECK(strida_device_name(count) == NULL && strida_device_name(-1) == NULL);
    FAILS(DEVICE, "abacus", context_named, "abacus", &gpu);
    FAILS(DEVICE, "to_device", to_device, FLOATS("", 1), "gpu:99", &out);
    OK(context_named, "gpu", &gpu);
    CHECK(strcmp(strida_context_device(gpu), "gpu") == 0);
}

static void results_are_copied_out_and_have_no_address(void) {
    strida_tensor *x = OP(to_device, FLOATS("2 2", 1, 2, 3, 4), "gpu");
    strida_tensor *y = OP(add, OP(matmul, x, x), OP(ones, gpu, LIST(2), STRIDA_F32));
    struct DLManagedTensorVersioned *managed;
    const void *data;
    float values[4];
    OK(wait, y);
    OK(to_bytes, y, STRIDA_COLUMN_MAJOR, values, sizeof values);
    CHECK(is_on(y, "gpu") && values[0] == 8 && values[1] == 16 && values[2] == 11 && values[3] == 23);
    CHECK(is_on(OP(to_cpu, y), "cpu"));
    FAILS(DEVICE, "on gpu", tensor_data, y, &data);
    FAILS(DEVICE, "on gpu", to_dlpack, y, &managed);
    FAILS(DEVICE, "add", add, y, FLOATS("2", 1, 2), &out);
}

static void a_fault_comes_no_later_than_a_read(void) {
    strida_tensor *zeros = OP(zeros, gpu, LIST(2), STRIDA_I32);
    strida_status status = strida_trunc_divide(zeros, zeros, &out, NULL);
    CHECK((status ? status : strida_wait(keep(out), NULL)) == STRIDA_ERROR_ZERO_DIVISION);
}

static void borrowed_memory_is_uploaded_and_released(void) {
    float values[] = {1, 2, 3};
    int released = 0;
    strida_buffer *buffer;
    strida_tensor *x = OP(borrow, gpu, values + 2, STRIDA_F32, LIST(3), (int64_t[]){-1}, STRIDA_ACCESS_READ_ONLY,
                          &released, count_release);
    CHECK(is_on(x, "gpu") && released == 1);
    EXPECT(x, "3", 3, 2, 1);
    FAILS(VALUE, "CPU context", buffer_borrow, gpu, values, STRIDA_F32, LIST(3), NULL, &released, count_release,
          &buffer);
    CHECK(released == 2);
}

static void a_buffer_moves_between_the_host_and_the_device(void) {
    strida_buffer *host, *device;
    void *data;
    OK(buffer_new, FLOATS("2", 1, 2), &host);
    OK(buffer_to_context, host, gpu, &device);
    OK(buffer_update, device, STRIDA_BINARY_MULTIPLY, OP(full, gpu, NONE, strida_scalar_int(3), STRIDA_F32));
    FAILS(DEVICE, "on gpu", buffer_lock, device, &data, NULL);
    OK(buffer_copy_to, device, host);
    OK(buffer_lock, host, &data, NULL);
    CHECK(((float *)data)[1] == 6);
    strida_buffer_release(host);
    strida_buffer_release(device);
}

static void a_prepared_kernel_runs_there(void) {
    strida_tensor *x = OP(to_gpu, FLOATS("2", 3, 4));
    strida_kernel *kernel;
    float values[2];
    OK(prepare_unary, gpu, STRIDA_UNARY_SQUARE, (strida_tensor_type){STRIDA_F32, LIST(2)}, &kernel);
    OK(zeros, gpu, LIST(2), STRIDA_F32, &out);
    OK(kernel_run_into, kernel, &x, 1, &out, 1);
    CHECK(is_on(keep(out), "gpu"));
    OK(kernel_run_into_memory, kernel, &out, 1, ITEMS(strida_destination, {values, sizeof values}));
    CHECK(values[0] == 81 && values[1] == 256);
    strida_kernel_release(kernel);
}

static void a_context_there_has_its_own_limit(void) {
    strida_context *small;
    OK(context_gpu, &(strida_gpu_options){.memory_limit = 1 << 20}, &small);
    CHECK(is_on(OP(zeros, small, LIST(1000), STRIDA_U8), "gpu") && !strida_context_equal(small, gpu));
    FAILS(MEMORY, "zeros", zeros, small, LIST(2 << 20), STRIDA_U8, &out);
    strida_context_release(small);
    FAILS(DEVICE, "", context_gpu, &(strida_gpu_options){.adapter = 99}, &small);
}

void test_gpu(void) {
    RUN(devices_have_names);
    RUN(results_are_copied_out_and_have_no_address);
    RUN(a_fault_comes_no_later_than_a_read);
    RUN(borrowed_memory_is_uploaded_and_released);
    RUN(a_buffer_moves_between_the_host_and_the_device);
    RUN(a_prepared_kernel_runs_there);
    RUN(a_context_there_has_its_own_limit);
    strida_context_release(gpu);
}
