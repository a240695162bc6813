#include "emulator/runtime/idle.h"

#include "emulator/runtime/system.h"

/* Empty polls before a yield while the core is this thread's own, and while others want it. */
#define PATIENCE 256
#define CROWDED_PATIENCE 4
/* A yield that takes longer has let another thread run. */
#define SLOW_YIELD_NS 1500

static _Thread_local struct {
	uint32_t empty_polls;
	bool crowded;
} idle;

void shca_idle_after_poll(bool found)
{
	uint64_t start;

	if (found) {
		idle.empty_polls = 0;
		return;
	}
	if (++idle.empty_polls < (idle.crowded ? CROWDED_PATIENCE : PATIENCE))
		return;
	start = shca_system.now();
	shca_system.yield();
	idle.crowded = shca_system.now() - start > SLOW_YIELD_NS;
	idle.empty_polls = 0;
}
