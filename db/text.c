#include "db/text.h"

// The bytes of the printable character at `text`, or 0. mbrtowc would depend on the locale of the
// program that the hook runs in.
static int printable_bytes(const char *text) {
    const unsigned char *at = (const unsigned char *)text;
    if (at[0] < 0x80)
        return at[0] >= ' ' && at[0] != 0x7f;
    if (at[0] < 0xc0 || at[0] > 0xf4)
        return 0;
    const int bytes = at[0] < 0xe0 ? 2 : at[0] < 0xf0 ? 3 : 4;
    unsigned code = at[0] & (0x7fu >> bytes);
    for (int i = 1; i < bytes; i++) {
        if ((at[i] & 0xc0) != 0x80)
            return 0;
        code = code << 6 | (at[i] & 0x3f);
    }
    static const unsigned smallest[] = {[2] = 0xa0, [3] = 0x800, [4] = 0x10000};
    const bool surrogate = code >= 0xd800 && code <= 0xdfff;
    // Line separators, and the controls that reverse the text after them.
    const bool rearranges =
        (code >= 0x2028 && code <= 0x202e) || (code >= 0x2066 && code <= 0x2069);
    return code >= smallest[bytes] && code <= 0x10ffff && !surrogate && !rearranges ? bytes : 0;
}

char *qt_make_printable(char *text) {
    for (char *at = text; *at;) {
        const int bytes = printable_bytes(at);
        if (bytes)
            at += bytes;
        else
            *at++ = '?';
    }
    return text;
}

bool qt_is_printable(const char *text) {
    while (*text >= ' ' && *text <= '~') // nearly all names, in every row that is loaded
        text++;
    for (int bytes; (bytes = printable_bytes(text));)
        text += bytes;
    return !*text;
}
