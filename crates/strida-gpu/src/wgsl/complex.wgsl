// The operations on complex numbers that work on each part, or are a few products. PART is the type of a part.

fn negative_TYPE(z: TYPE) -> TYPE {
    return TYPE(negative_PART(z.x), negative_PART(z.y));
}

fn conj_TYPE(z: TYPE) -> TYPE {
    return TYPE(z.x, negative_PART(z.y));
}

fn round_TYPE(z: TYPE) -> TYPE {
    return TYPE(round_PART(z.x), round_PART(z.y));
}

fn isnan_TYPE(z: TYPE) -> bool {
    return isnan_PART(z.x) | isnan_PART(z.y);
}

fn isinf_TYPE(z: TYPE) -> bool {
    return isinf_PART(z.x) | isinf_PART(z.y);
}

fn isfinite_TYPE(z: TYPE) -> bool {
    return isfinite_PART(z.x) & isfinite_PART(z.y);
}

fn equal_TYPE(a: TYPE, b: TYPE) -> bool {
    return equal_PART(a.x, b.x) & equal_PART(a.y, b.y);
}

fn multiply_TYPE(a: TYPE, b: TYPE) -> TYPE {
    return TYPE(opaque_PART(a.x * b.x) - opaque_PART(a.y * b.y), opaque_PART(a.x * b.y) + opaque_PART(a.y * b.x));
}

fn square_TYPE(z: TYPE) -> TYPE {
    return multiply_TYPE(z, z);
}
