// Replaces operator new and delete, in the program's libraries too. Linking mimalloc would not:
// conda-forge builds it to leave malloc alone.
#include <mimalloc-new-delete.h>

// After its default of a second, a report's freed parts would add a third to the peak.
[[gnu::constructor]] static void ReturnMemorySoon() { mi_option_set(mi_option_purge_delay, 10); }
