"""The C functions that a header's models call. A header gets only those that it needs.

$name is the function's name, $real the type of its numbers, and $f their suffix.
"""


def _of_cells(expression: str, *parameters: str) -> str:
    declared = ", ".join(f"$real {name}" for name in parameters or "z")
    return f"static inline $real $name({declared}) {{ return {expression}; }}"


HELPERS = {
    "relu": _of_cells("z < 0 ? 0 : z"),
    "leaky_relu": _of_cells("z < 0 ? 0.01$f * z : z"),
    "sigmoid": _of_cells("1 / (1 + exp$f(-z))"),
    "gelu": _of_cells("0.5$f * z * erfc$f(-0.7071067811865476$f * z)"),
    "silu": _of_cells("z / (1 + exp$f(-z))"),
    "elu": _of_cells("z < 0 ? expm1$f(z) : z"),
    "softplus": _of_cells("(z < 0 ? 0 : z) + log1p$f(exp$f(-fabs$f(z)))"),
    "minimum": _of_cells("b < a ? b : a", "a", "b"),
    "maximum": _of_cells("b > a ? b : a", "a", "b"),
    "dense": """
/* y = x w + b, where w has a row for each input. The inner loops become vector instructions. */
static inline void $name(
    const $real *x, int inputs, int units, const $real *w, const $real *b, $real *y) {
    for (int j = 0; j < units; ++j) y[j] = b ? b[j] : 0;
    for (int k = 0; k < inputs / 4; ++k, x += 4, w += 4 * units) {
        for (int j = 0; j < units; ++j) {
            y[j] += (x[0] * w[j] + x[1] * w[units + j]) +
                    (x[2] * w[2 * units + j] + x[3] * w[3 * units + j]);
        }
    }
    for (int k = 0; k < inputs % 4; ++k, w += units) {
        for (int j = 0; j < units; ++j) y[j] += x[k] * w[j];
    }
}""",
    "dots": """
/* y = w x + b, where w has a row for each unit. Eight sums do not wait for one another. */
static inline void $name(
    const $real *x, int inputs, int units, const $real *w, const $real *b, $real *y) {
    const int whole = inputs - inputs % 8;
    for (int j = 0; j < units; ++j, w += inputs) {
        $real s[8] = {0}, rest = b ? b[j] : 0;
        for (int k = 0; k < whole; k += 8) {
            for (int i = 0; i < 8; ++i) s[i] += x[k + i] * w[k + i];
        }
        for (int k = 0; k < inputs % 8; ++k) rest += x[whole + k] * w[whole + k];
        y[j] = rest + (((s[0] + s[4]) + (s[2] + s[6])) + ((s[1] + s[5]) + (s[3] + s[7])));
    }
}""",
    "dense_int8": """
typedef char ${name}_needs_an_int_of_32_bits[sizeof(int) >= 4 ? 1 : -1];

/* Each input takes one of 256 levels, and w has a row of levels for each unit. An input that lies
 * beyond its grid is multiplied as a float, so that nothing is clipped. */
static inline void $name(
    const float *x, int inputs, int units, const signed char *w, const float *offset,
    const float *scale, const float *low, const float *per_step, short *levels, float *y) {
    const float rounder = 12582912.0f; /* 1.5 * 2^23, beside which a float has no fraction */
    int is_beyond = 0;
    for (int k = 0; k < inputs; ++k) {
        const float level = fmaf(x[k] - low[k], per_step[k], rounder) - rounder;
        const int is_inside = (level >= 0) & (level <= 255);
        levels[k] = (short)(is_inside ? level : 0);
        is_beyond |= !is_inside;
    }
    for (int j = 0; j < units; ++j) y[j] = 0;
    for (int k = 0; is_beyond && k < inputs; ++k) {
        const float level = (x[k] - low[k]) * per_step[k];
        if (levels[k] == 0 && !(fabsf(level) <= 0.5f)) {
            for (int j = 0; j < units; ++j) y[j] += level * w[j * inputs + k];
        }
    }
    for (int j = 0; j < units; ++j, w += inputs) {
        for (int start = 0; start < inputs; start += 65536) { /* more terms could overflow */
            const int end = inputs - start < 65536 ? inputs : start + 65536;
            int sum = 0;
            for (int k = start; k < end; ++k) sum += levels[k] * w[k];
            y[j] += (float)sum;
        }
        y[j] = offset[j] + scale[j] * y[j];
    }
}""",
    "softmax": """
static inline void $name(const $real *z, int count, $real *y) {
    $real largest = z[0], sum = 0;
    for (int i = 1; i < count; ++i) largest = z[i] > largest ? z[i] : largest;
    for (int i = 0; i < count; ++i) sum += y[i] = exp$f(z[i] - largest);
    for (int i = 0; i < count; ++i) y[i] /= sum;
}""",
    "argmax": """
static inline $real $name(const $real *z, int count) {
    int best = 0;
    for (int i = 1; i < count; ++i) best = z[i] > z[best] ? i : best;
    return ($real)best;
}""",
    "search": """
/* The last place from first to last whose key is not above x, or else the first. */
static inline $real $name(const $real *keys, int first, int last, $real x) {
    while (first < last) {
        const int middle = last - (last - first) / 2;
        if (keys[middle] <= x) first = middle;
        else last = middle - 1;
    }
    return ($real)first;
}""",
    "find": """
/* The text's place among ascending keys, or -1. With a looseness of 1, it is trimmed and each run
 * of spaces counts as one. With 2, A to Z count as a to z too. */
static inline int $name(const char *text, const char *const *keys, int count, int looseness) {
    int first = 0;
    text = text ? text : "";
    while (looseness && *text == ' ') ++text;
    while (first < count) {
        const int middle = first + (count - first) / 2;
        const char *rest = text, *key = keys[middle];
        int c;
        do {
            c = (unsigned char)*rest++;
            if (looseness && c == ' ') {
                while (*rest == ' ') ++rest;
                c = *rest ? ' ' : 0;
            }
            if (looseness == 2 && c >= 'A' && c <= 'Z') c += 'a' - 'A';
            if (c == 0 && *key == 0) return middle;
        } while (c == (unsigned char)*key++);
        if (c < (unsigned char)key[-1]) count = middle;
        else first = middle + 1;
    }
    return -1;
}""",
    "contains": """
static inline int $name(const char *text, const char *const *pieces, int count) {
    for (; text && *text; ++text) {
        for (int i = 0; i < count; ++i) {
            int k = 0;
            while (pieces[i][k] && pieces[i][k] == text[k]) ++k;
            if (!pieces[i][k]) return 1;
        }
    }
    return 0;
}""",
    "digits": """
/* Appends up to `most` digits of the text to a number, and says how many there were. */
static inline int $name(const char **text, int most, double *number) {
    int count = 0;
    for (; count < most && **text >= '0' && **text <= '9'; ++count, ++*text) {
        *number = 10 * *number + (**text - '0');
    }
    return count;
}""",
    "decimal": """
/* Reads a number such as -1.5e3, and says whether there was one. */
static inline int $name(const char **text, double *number) {
    const double sign = **text == '-' ? -1 : 1;
    double exponent = 0;
    int digits, decimals = 0;
    *text += **text == '-' || **text == '+';
    digits = ${prefix}_digits(text, 40, number);
    if (**text == '.') {
        ++*text;
        decimals = ${prefix}_digits(text, 40, number);
    }
    if (**text == 'e' || **text == 'E') {
        const int is_negative = *++*text == '-';
        *text += is_negative || **text == '+';
        if (!${prefix}_digits(text, 2, &exponent)) return 0;
        exponent = is_negative ? -exponent : exponent;
    }
    exponent -= decimals;
    if (exponent < 0) *number /= sign * pow(10.0, -exponent);
    else *number *= sign * pow(10.0, exponent);
    return digits + decimals > 0;
}""",
    "scan": """
/* The numbers in a text of this format, or else NaN. %Y is four digits, %y two, %d one or two,
 * %u up to 15, and %f a decimal number. */
static inline void $name(const char *text, const char *format, int count, double *fields) {
    int fits = 1;
    text = text ? text : "";
    while (*text == ' ') ++text;
    for (double *field = fields; fits && *format; ++format) {
        if (*format == '%') {
            const char kind = *++format;
            const int most = kind == 'Y' ? 4 : kind == 'u' ? 15 : 2;
            const int least = kind == 'Y' || kind == 'y' ? most : 1;
            *field = 0;
            fits = kind == 'f' ? ${prefix}_decimal(&text, field)
                               : ${prefix}_digits(&text, most, field) >= least;
            ++field;
        } else {
            fits = *text++ == *format;
        }
    }
    while (fits && *text == ' ') ++text;
    for (int i = 0; i < count && (!fits || *text); ++i) fields[i] = (double)NAN;
}""",
}
NEEDS = {"scan": ("digits", "decimal")}
