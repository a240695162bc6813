# cipher/CMakeLists.txt has the first two.
if(URING_FOUND)
	set(left_out "/(aes_gcm|aes_gcm_sodium|io_uring_absent)\\.c$")
	set(uring PkgConfig::URING)
else()
	set(left_out "/(aes_gcm|aes_gcm_sodium|io_uring)\\.c$")
endif()

# Makes the library shca_FOLDER of all the C files there. The other arguments are what it links.
function(add_layer folder)
	file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${folder}/*.c)
	list(FILTER sources EXCLUDE REGEX ${left_out})
	add_library(shca_${folder} STATIC ${sources})
	target_link_libraries(shca_${folder} PUBLIC ${ARGN})
endfunction()

add_layer(base ${CMAKE_DL_LIBS} Threads::Threads)
add_layer(layout shca_base)
add_layer(capture shca_layout)
add_layer(config shca_capture)
add_layer(cipher shca_base)
add_layer(control shca_config shca_cipher)
add_layer(device shca_layout)
add_layer(memory shca_device shca_control)
add_layer(instrument shca_device shca_config)
add_layer(link shca_memory ${uring})
add_layer(runtime shca_link shca_instrument)
add_layer(mad shca_layout)
add_layer(netlink shca_layout)
add_layer(agent shca_mad shca_netlink shca_control shca_aes_gcm PkgConfig::LIBUV PkgConfig::SODIUM)
add_subdirectory(cipher)
add_subdirectory(cli)
target_compile_definitions(softhca PRIVATE SHCA_HAS_URING=$<BOOL:${URING_FOUND}>
	SHCA_HAS_FABRIC=$<BOOL:${FABRIC_FOUND}>)

target_sources(shca_config PRIVATE ${SOFTHCA_PROFILES_SOURCE})
file(RELATIVE_PATH command_from_libdir /${SOFTHCA_LIBDIR} /${SOFTHCA_BINDIR}/softhca)
target_compile_definitions(shca_control PRIVATE SHCA_COMMAND_FROM_LIBDIR="${command_from_libdir}")
# Only for their constants: nothing here calls either library.
target_include_directories(shca_layout PUBLIC ${IBVERBS_INCLUDE_DIRS} ${RDMACM_INCLUDE_DIRS})
# The socket link loads it at run time.
add_dependencies(shca_link softhca-cipher)

# Builds that differ in these headers cannot share a fabric, so their hash is the layout's version.
file(GLOB shared_headers CONFIGURE_DEPENDS layout/*.h config/cluster.h config/network.h cipher/record.h
	control/messages.h control/notice.h)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${shared_headers})
foreach(header IN LISTS shared_headers)
	file(SHA256 ${header} hash)
	string(SHA256 layout_hash "${layout_hash}${hash}")
endforeach()
string(SUBSTRING ${layout_hash} 0 7 layout_hash)
set_property(SOURCE control/layout_version.c PROPERTY COMPILE_DEFINITIONS SHCA_LAYOUT_HASH=0x1${layout_hash})

# libc calls this code as a thread ends, when ThreadSanitizer has already let go of the thread.
set_source_files_properties(base/lock.c memory/calls.c memory/extents.c memory/gaps.c memory/recent.c
	memory/pinning.c PROPERTIES COMPILE_OPTIONS -fno-sanitize=thread)
