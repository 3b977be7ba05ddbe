/* C's side of bench/lines/beside.rs: answers each case with the seconds of a run, and a digest of its result. */

#include <string.h>

#include "bench.h"

enum { MOST_AXES = 8, MOST_STEPS = 16, LONGEST_LINE = 512 };

typedef enum { UNARY, BINARY, SCALAR, SUM, MAX, MATMUL, FLATTEN, EVAL } step_kind;

typedef struct {
    const char *name;
    step_kind kind;
    int32_t op;
    strida_tensor *y;
    strida_scalar number;
    int64_t axis, axis_count;
} step;

/* Those that are drawn. */
static const step STEPS[] = {
    {"square", UNARY, STRIDA_UNARY_SQUARE},
    {"sqrt", UNARY, STRIDA_UNARY_SQRT},
    {"exp", UNARY, STRIDA_UNARY_EXP},
    {"sin", UNARY, STRIDA_UNARY_SIN},
    {"tanh", UNARY, STRIDA_UNARY_TANH},
    {"add", BINARY, STRIDA_BINARY_ADD},
    {"subtract", BINARY, STRIDA_BINARY_SUBTRACT},
    {"multiply", BINARY, STRIDA_BINARY_MULTIPLY},
    {"divide", BINARY, STRIDA_BINARY_DIVIDE},
    {"sum", SUM},
    {"max", MAX},
    {"matmul", MATMUL},
    {"flatten", FLATTEN},
    {"eval", EVAL},
};

/* The next word of the line, cut off before its `value`, which may be empty. */
static char *next_word(char **value) {
    char *word = strtok(NULL, " \n");
    if (word && *(*value = word + strcspn(word, "=")))
        *(*value)++ = '\0';
    return word;
}

static int64_t read_list(char *text, int64_t items[MOST_AXES]) {
    int64_t count = 0;
    for (; *text && count < MOST_AXES; text += *text == ',')
        items[count++] = strtoll(text, &text, 10);
    return count;
}

static strida_tensor *uniform(uint64_t seed, const int64_t *shape, int64_t rank, double low, double high,
                              strida_dtype dtype) {
    strida_tensor *key, *out;
    check(strida_random_key(NULL, seed, &key, &error));
    check(strida_random_uniform(key, shape, rank, low, high, dtype, &out, &error));
    check(strida_eval(&out, 1, &error));
    strida_tensor_release(key);
    return out;
}

static void read_operands(strida_dtype dtype, strida_tensor *operands[2]) {
    const strida_selector crop[] = {{STRIDA_SELECT_ELLIPSIS}, {STRIDA_SELECT_RANGE, 1, -2}};
    int last = 0;
    for (char *name, *value; strcmp(name = next_word(&value), "|");) {
        int64_t list[MOST_AXES], count = read_list(value, list);
        if (!strcmp(name, "x") || !strcmp(name, "y")) {
            last = *name == 'y';
            operands[last] = uniform(last, list, count, 0.1, 0.9, dtype);
            continue;
        }
        strida_tensor *stored = operands[last];
        check(strcmp(name, "crop") ? strida_permute(stored, list, count, &operands[last], &error)
                                   : strida_slice(stored, crop, 2, &operands[last], &error));
        strida_tensor_release(stored);
    }
}

static step read_step(const char *name, const char *value, strida_tensor *operands[2]) {
    for (size_t i = 0; i < sizeof STEPS / sizeof *STEPS; i++) {
        step found = STEPS[i];
        if (strcmp(name, found.name))
            continue;
        if (found.kind == BINARY && *value != 'x' && *value != 'y')
            found.kind = SCALAR;
        found.y = operands[*value != 'x'];
        found.number = strida_scalar_float(atof(value));
        found.axis = atoi(value);
        found.axis_count = *value ? 1 : STRIDA_ALL_AXES;
        return found;
    }
    fprintf(stderr, "no step is named `%s`\n", name);
    exit(1);
}

static strida_status apply(const step *step, strida_tensor *x, strida_tensor **out) {
    switch (step->kind) {
    case UNARY:
        return strida_unary(step->op, x, out, &error);
    case BINARY:
        return strida_binary(step->op, x, step->y, out, &error);
    case SCALAR:
        return strida_binary_scalar(step->op, x, step->number, out, &error);
    case SUM:
        return strida_sum(x, step->axis_count == STRIDA_ALL_AXES ? NULL : &step->axis, step->axis_count, false,
                          STRIDA_DTYPE_AUTO, out, &error);
    case MAX:
        return strida_max(x, &step->axis, step->axis_count, false, out, &error);
    case MATMUL:
        return strida_matmul(x, step->y, out, &error);
    case FLATTEN:
        return strida_reshape(x, (int64_t[]){-1}, 1, STRIDA_ROW_MAJOR, out, &error);
    default:
        *out = strida_tensor_retain(x);
        return strida_eval(out, 1, &error);
    }
}

static strida_tensor *run(const step *steps, int count, strida_tensor *x) {
    for (int i = 0; i < count; i++) {
        strida_tensor *out;
        check(apply(&steps[i], x, &out));
        if (i > 0)
            strida_tensor_release(x);
        x = out;
    }
    return x;
}

/* Releases `result`. */
static double digest_of(strida_tensor *result) {
    strida_tensor *weights = uniform(2, strida_tensor_shape(result), strida_tensor_rank(result), -1, 1, STRIDA_F64);
    step steps[] = {{.kind = BINARY, .op = STRIDA_BINARY_MULTIPLY, .y = weights},
                    {.kind = SUM, .axis_count = STRIDA_ALL_AXES}};
    strida_tensor *sum = run(steps, 2, result);
    strida_scalar digest;
    check(strida_to_scalar(sum, &digest, &error));
    strida_tensor_release(sum);
    strida_tensor_release(weights);
    strida_tensor_release(result);
    return digest.real;
}

/* The mean over a loop that lasts `seconds`, in which results are also released. */
static double mean_time(const step *steps, int count, strida_tensor *x, double seconds) {
    for (int64_t runs = 1;; runs *= 2) {
        double start = nanoseconds();
        for (int64_t i = 0; i < runs; i++)
            strida_tensor_release(run(steps, count, x));
        double elapsed = (nanoseconds() - start) / 1e9;
        if (elapsed >= seconds)
            return elapsed / runs;
    }
}

int main(void) {
    for (char line[LONGEST_LINE], *name, *value; fgets(line, sizeof line, stdin);) {
        double seconds = atof(strtok(line, " "));
        next_word(&value); /* The family. */
        strida_tensor *operands[2] = {NULL};
        read_operands(strcmp(next_word(&value), "f32") ? STRIDA_F64 : STRIDA_F32, operands);
        step steps[MOST_STEPS];
        int count = 0;
        while (count < MOST_STEPS && (name = next_word(&value)))
            steps[count++] = read_step(name, value, operands);

        double digest = digest_of(run(steps, count, operands[0]));
        printf("%.17g %.17g\n", mean_time(steps, count, operands[0], seconds), digest);
        fflush(stdout);
        strida_tensor_release(operands[0]);
        strida_tensor_release(operands[1]);
    }
    return 0;
}
