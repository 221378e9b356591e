// Replaces operator new and delete, in the program's libraries too. Linking mimalloc would not:
// conda-forge builds it to leave malloc alone.
#include <mimalloc-new-delete.h>
