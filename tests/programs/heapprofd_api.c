// Declares what Perfetto's heap_profile.h does, and needs a library that defines it.
#include <stdbool.h>
#include <stdint.h>

typedef struct AHeapInfo AHeapInfo;
AHeapInfo *AHeapInfo_create(const char *name);
uint32_t AHeapProfile_registerHeap(AHeapInfo *info);
bool AHeapProfile_reportAllocation(uint32_t heap, uint64_t id, uint64_t size);
void AHeapProfile_reportFree(uint32_t heap, uint64_t id);

int main(void)
{
	uint32_t heap = AHeapProfile_registerHeap(AHeapInfo_create("com.example"));
	bool sampled = AHeapProfile_reportAllocation(heap, 1, 1 << 20) &&
		       AHeapProfile_reportAllocation(heap, 2, 1 << 20);
	AHeapProfile_reportFree(heap, 1);
	return !sampled;
}
