# shellcheck shell=bash
# Open MPI's options for its openib transport alone.

# That transport never initialises its count of a device's users. Unless malloc() happens to return
# zeros there, MPI_Finalize() crashes, so these tunables make it do so.
# shellcheck disable=SC2034
openib_options=(--mca pml ob1 --mca osc pt2pt --mca btl 'self,openib' --mca btl_openib_allow_ib 1
	--mca btl_openib_warn_no_device_params_found 0
	-x GLIBC_TUNABLES=glibc.malloc.perturb=255:glibc.malloc.tcache_count=0)
