// Never run: check_instructions.py must find each of these faults.

// Named like an lxvp kernel, but with neither lxvp nor a GER.
void lxvp_empty(void) {
}

// MMA code outside the MMA files, which accumulates after xxmfacc and flushes subnormals.
void unprimed(void) {
    __asm__ volatile(".machine push\n.machine power10\n"
                     "xxsetaccz 0\nxxmfacc 0\nxvi8ger4pp 0,32,33\nvmaddfp 0,1,2,3\n"
                     ".machine pop");
}
