// Writes the seeds of the database loader's fuzz target into the current folder.
#include "tests/fuzz/db_sample.h"
#include "tests/fuzz/fuzz.h"

int main(void) {
    write_sample_db("version_1", 1);
    write_sample_db("version_2", 2);
    static const char edits[] = "\x02\x09\x01\0\0\0\0\0\0\xf0\x3f" // seconds = 1.0
                                "\x05\x06\x00\x10\0\0\0\0\0\0\0"   // n = 16
                                "\x07\x01\x02Q8_0\0\0\0\0"         // format
                                "\x03\x08\x02stale\0\0\0";         // revision
    fuzz_write("edits", edits, sizeof edits - 1);
    static const char part_of_a_block[] = "\x1f\x03\x00\x10\0\0\0\0\0\0\0"; // every k = 16
    fuzz_write("part_of_a_block", part_of_a_block, sizeof part_of_a_block - 1);
    static const char dimensions[] = "\x81\x02\x02m=1 n=1\0"; // in version 2
    fuzz_write("dimensions", dimensions, sizeof dimensions - 1);
    return 0;
}
