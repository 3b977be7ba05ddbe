/* What the tests are written in. A tensor that a macro or a function here gives lives until its test ends. */

#ifndef CHECK_H
#define CHECK_H

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include <strida.h>

#define HERE __FILE__, __LINE__
#define COUNT(array) ((int64_t)(sizeof(array) / sizeof *(array)))
/* A pointer to the items, and their count. */
#define ITEMS(type, ...) (type[]){__VA_ARGS__}, COUNT(((type[]){__VA_ARGS__}))
#define LIST(...) ITEMS(int64_t, __VA_ARGS__)
#define TENSORS(...) ITEMS(strida_tensor *, __VA_ARGS__)
#define NONE NULL, 0
#define EVERY_AXIS NULL, STRIDA_ALL_AXES

/* A shape is written as "2 3". */
#define DOUBLES(shape, ...) tensor_of(shape, ITEMS(double, __VA_ARGS__), STRIDA_F64)
#define FLOATS(shape, ...) tensor_of(shape, ITEMS(double, __VA_ARGS__), STRIDA_F32)
#define INTS(shape, ...) tensor_of(shape, ITEMS(double, __VA_ARGS__), STRIDA_I64)
#define BOOLS(shape, ...) tensor_of(shape, ITEMS(double, __VA_ARGS__), STRIDA_BOOL)

#define CHECK(condition) check(condition, #condition, HERE)
/* `x` has this shape and these elements, to six digits. */
#define EXPECT(x, shape, ...) expect(x, shape, ITEMS(double, __VA_ARGS__), HERE)
#define SAME(x, y) expect_same(x, y, HERE)

/* Each takes the name of a function without its prefix, and all its arguments before the error. */
#define OK(name, ...) succeeded(strida_##name(__VA_ARGS__, &error), HERE)
#define FAILS(status, words, name, ...) failed(strida_##name(__VA_ARGS__, &error), STRIDA_ERROR_##status, words, HERE)
/* The one tensor that a function gives. Each use has a place of its own, since arguments run in any order. */
#define OP(name, ...) OP_AT(&places[__COUNTER__], name, __VA_ARGS__)
#define OP_AT(place, name, ...) (OK(name, __VA_ARGS__, place), keep(*(place)))

#define RUN(test) run(#test, test)

extern strida_error *error;
extern strida_tensor *places[1024];

void run(const char *name, void (*test)(void));
void check(bool holds, const char *text, const char *file, int line);
void succeeded(strida_status status, const char *file, int line);
void failed(strida_status status, strida_status expected, const char *words, const char *file, int line);
void expect(strida_tensor *x, const char *shape, const double *values, int64_t count, const char *file, int line);
void expect_same(strida_tensor *x, strida_tensor *y, const char *file, int line);

strida_tensor *keep(strida_tensor *x);
/* Releases all that has been kept. */
void release_kept(void);
strida_tensor *tensor_of(const char *shape, const double *values, int64_t count, strida_dtype dtype);
/* A release callback that adds one to an `int`. */
void count_release(void *count);

void test_arguments(void);
void test_buffers(void);
void test_contexts(void);
void test_exchange(void);
void test_files(void);
void test_kernels(void);
void test_mathematics(void);
void test_networks(void);
void test_operations(void);
void test_gpu(void);
void test_exhaustion(void);

#endif
