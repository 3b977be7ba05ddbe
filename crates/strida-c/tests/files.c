/* Files, which go to the working directory. */

#include "check.h"

#include <stdio.h>

static strida_tensor *out;

static void a_tensor_is_read_or_mapped(void) {
    strida_tensor *x = FLOATS("2", 1, 2);
    OK(npy_save, "x.npy", x);
    for (int map = 0; map < 2; map++) {
        strida_tensor *loaded = OP(npy_load, NULL, "x.npy", map);
        SAME(loaded, x);
        CHECK(strida_tensor_is_borrowed(loaded) == map);
    }
    FAILS(IO, "absent.npy", npy_load, NULL, "absent.npy", false, &out);
    FILE *file = fopen("damaged.npy", "w");
    CHECK(file && fputs("not an array, though it is long enough", file) >= 0 && fclose(file) == 0);
    FAILS(FORMAT, "damaged.npy", npy_load, NULL, "damaged.npy", false, &out);
}

static void an_archive_lists_what_was_saved(void) {
    strida_tensor *x = FLOATS("4", 127, 1, 2, 3);
    strida_quantized *q, *found;
    strida_archive *archive;
    const char *paths[] = {"weights.safetensors", "weights.bpk"}, *name, *value;
    OK(quantize, x, NULL, NULL, &q);
    for (int i = 0; i < 2; i++) {
        OK(archive_save, paths[i], ITEMS(strida_named_tensor, {"plain", x}, {"coded", NULL, q}),
           ITEMS(strida_note, {"epoch", "3"}), false);
        OK(archive_load, NULL, paths[i], true, &archive);
        CHECK(strida_archive_count(archive) == 2 && strida_archive_note_count(archive) == 1);
        OK(archive_note, archive, 0, &name, &value);
        CHECK(strcmp(name, "epoch") == 0 && strcmp(value, "3") == 0);
        OK(archive_name, archive, 0, &name);
        OK(archive_get, archive, name, &out, &found);
        CHECK(strcmp(name, "coded") == 0 && out == NULL);
        FAILS(INDEX, "only 2", archive_name, archive, 2, &name);
        FAILS(INDEX, "other", archive_get, archive, "other", &out, NULL);
        OK(archive_get, archive, "plain", &out, NULL);
        strida_archive_release(archive);
        CHECK(strida_tensor_is_borrowed(keep(out)));
        SAME(out, x);
        SAME(OP(dequantize, found), x);
        strida_quantized_release(found);
    }
    OK(archive_save, "packed.npz", ITEMS(strida_named_tensor, {"x", x}), NONE, true);
    OK(archive_load, NULL, "packed.npz", true, &archive);
    OK(archive_get, archive, "x", &out, NULL);
    CHECK(!strida_tensor_is_borrowed(keep(out)));
    strida_archive_release(archive);

    FAILS(VALUE, "twice", archive_save, paths[0], ITEMS(strida_named_tensor, {"x", x}, {"x", NULL, q}), NONE, false);
    FAILS(VALUE, "exactly one", archive_save, paths[0], ITEMS(strida_named_tensor, {"x"}), NONE, false);
    strida_quantized_release(q);
}

void test_files(void) {
    RUN(a_tensor_is_read_or_mapped);
    RUN(an_archive_lists_what_was_saved);
}
