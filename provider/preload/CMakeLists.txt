add_library(softhca-preload MODULE
	additions.c
	agent_link.c
	children.c
	deep_binding.c
	detour.c
	front_handler.c
	listeners.c
	gid_entries.c
	loader.c
	netlink.c
	node.c
	paths.c
	port_state.c
	ucma.c
	umad.c
	uverbs.c
	wrap_close.c
	wrap_descriptor.c
	wrap_exec.c
	wrap_folder.c
	wrap_interfaces.c
	wrap_lock.c
	wrap_memory.c
	wrap_names.c
	wrap_network.c
	wrap_open.c
	wrap_path.c
	wrap_resolve.c
	wrap_signals.c
	wrap_tcp.c
	wrap_verbs.c
	wrap_wait.c)
# These would rename or inline the very functions that the layer defines.
target_compile_options(softhca-preload PRIVATE -U_FORTIFY_SOURCE -U_FILE_OFFSET_BITS -U_TIME_BITS)
target_link_libraries(softhca-preload PRIVATE shca_control Threads::Threads)
target_link_options(softhca-preload PRIVATE LINKER:-z,nodelete)
# See deep_binding.c for both.
target_link_options(softhca-preload PRIVATE LINKER:--hash-style=both)
set_source_files_properties(deep_binding.c PROPERTIES COMPILE_OPTIONS -fno-sanitize=all)
softhca_install(softhca-preload)
# libc calls this code as a thread ends, when ThreadSanitizer has already let go of the thread.
set_source_files_properties(wrap_memory.c PROPERTIES COMPILE_OPTIONS -fno-sanitize=thread)
# These run inside sanitizers' own wrappers, and some of their calls have to be jumps.
set_source_files_properties(front_handler.c wrap_signals.c PROPERTIES
	COMPILE_OPTIONS "-fno-sanitize=all;-O2;-foptimize-sibling-calls;-fno-lto")
