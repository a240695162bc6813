/* IAs, protection zones, local memory regions, and what all handles share. */
#include <dirent.h>
#include <sys/mman.h>

#include "tests/dat/fixture.h"

static const char *named_attr(const DAT_PROVIDER_ATTR *attr, const char *name)
{
	for (int i = 0; i < attr->num_provider_specific_attr; i++)
		if (!strcmp(attr->provider_specific_attr[i].name, name))
			return attr->provider_specific_attr[i].value;
	return "";
}

static int count_entries(const char *path)
{
	DIR *folder = opendir(path);
	int count = 0;

	while (folder && readdir(folder))
		count++;
	if (folder)
		closedir(folder);
	return count;
}

static void every_supplied_name_opens_for_both_kinds_of_program(void **state)
{
	(void)state;
	static const char *const names[] = { "softhca0", "ofa-v2-ib0", "ofa-v2-cma", "OpenIB-cma" };

	for (size_t i = 0; i < 4; i++) {
		DAT_EVD_HANDLE async[2] = { NULL, NULL };
		DAT_PROVIDER_ATTR attr;
		DAT_IA_HANDLE ias[2];

		for (DAT_BOOLEAN safe = DAT_FALSE; safe <= DAT_TRUE; safe++) {
			shca_ok(dat_ia_openv(names[i], 8, &async[safe], &ias[safe], 2, 0, safe));
			shca_ok(dat_ia_query(ias[safe], NULL, 0, NULL, DAT_PROVIDER_FIELD_ALL,
					     &attr));
			assert_string_equal(attr.provider_name, names[i]);
			assert_int_equal(attr.is_thread_safe, safe);
		}
		shca_ok(dat_ia_close(ias[0], DAT_CLOSE_GRACEFUL_FLAG));
		shca_ok(dat_ia_close(ias[1], DAT_CLOSE_GRACEFUL_FLAG));
	}
}

static void open_refuses_bad_arguments(void **state)
{
	struct shca_dat *f = *state;
	DAT_EVD_HANDLE async = f->pz;
	DAT_IA_HANDLE ia;

	shca_refused(dat_ia_open(SHCA_IA_NAME, 8, &async, &ia), INVALID_HANDLE,
		     INVALID_HANDLE_EVD_ASYNC, "set *async_evd to DAT_HANDLE_NULL");
	async = NULL;
	shca_refused(dat_ia_open(SHCA_IA_NAME, -1, &async, &ia), INVALID_PARAMETER, INVALID_ARG2,
		     "queue length is -1");
	shca_refused(dat_ia_open(SHCA_IA_NAME, 8, NULL, &ia), INVALID_PARAMETER, INVALID_ARG3,
		     "(async_evd) is NULL");
	shca_refused(dat_ia_open(SHCA_IA_NAME, 8, &async, NULL), INVALID_HANDLE, INVALID_HANDLE_IA,
		     "(ia) is NULL");
	shca_refused(dat_ia_open(NULL, 8, &async, &ia), INVALID_PARAMETER, INVALID_ARG1,
		     "(name) is NULL");
}

static void second_ia_can_share_the_asynchronous_evd_and_outlive_it(void **state)
{
	struct shca_dat *f = *state;
	DAT_EVD_HANDLE async = DAT_EVD_ASYNC_EXISTS;
	DAT_IA_HANDLE ia;

	shca_ok(dat_ia_open(SHCA_IA_NAME, 8, &async, &ia));
	assert_ptr_equal(async, f->async);
	shca_ok(dat_ia_close(f->ia, DAT_CLOSE_ABRUPT_FLAG));
	f->ia = ia;
	shca_ok(dat_ia_query(ia, &async, 0, NULL, 0, NULL));
	assert_ptr_equal(async, DAT_EVD_OUT_OF_SCOPE);
}

static void query_gives_usable_limits_and_named_attributes(void **state)
{
	struct shca_dat *f = *state;
	DAT_PROVIDER_ATTR provider;
	DAT_EVD_HANDLE async;

	memset(&provider, 0x7f, sizeof(provider));
	shca_ok(dat_ia_query(f->ia, &async, 0, NULL, DAT_PROVIDER_FIELD_ALL, &provider));
	assert_ptr_equal(async, f->async);
	assert_int_equal(provider.max_private_data_size, 56);
	assert_int_equal(provider.srq_supported, f->attr.max_srqs > 0);
	assert_int_equal(provider.supports_multipath, DAT_FALSE);
	assert_string_equal(named_attr(&provider, "DAT_IB_DEVICE_NAME"), f->attr.adapter_name);
	assert_string_equal(named_attr(&provider, DAT_IB_ATTR_IMMED_DATA), "TRUE");
	assert_in_range(strtol(named_attr(&provider, "DAT_IB_TRANSPORT_MTU"), NULL, 10), 256, 4096);
	assert_int_equal(f->attr.ia_address_ptr->sa_family, AF_INET);
	assert_int_equal(f->attr.extension_version, 209);

	DAT_EP_ATTR attr = shca_default_attr(f);

	attr.max_rdma_read_in = f->attr.max_rdma_read_per_ep_in;
	attr.max_rdma_read_out = f->attr.max_rdma_read_per_ep_out;
	attr.max_recv_iov = f->attr.max_iov_segments_per_dto;
	attr.max_rdma_read_iov = f->attr.max_iov_segments_per_rdma_read;
	shca_renew_ep(f, &f->a, &attr, NULL);
	shca_connect(f);
	shca_exchange(f);

	shca_refused(dat_ia_query(f->ia, NULL, DAT_IA_ALL, NULL, 0, NULL), INVALID_PARAMETER,
		     INVALID_ARG4, "(ia_attr) is NULL");
	shca_refused(dat_ia_query(f->ia, NULL, 0, NULL, 1, NULL), INVALID_PARAMETER, INVALID_ARG6,
		     "(provider_attr) is NULL");
	shca_refused(dat_ia_query(f->pz, NULL, 0, NULL, 0, NULL), INVALID_HANDLE, INVALID_HANDLE_IA,
		     "is of type PZ");
}

static void graceful_close_names_what_remains(void **state)
{
	struct shca_dat *f = *state;
	DAT_EVD_HANDLE async = NULL;
	DAT_IA_HANDLE ia;
	DAT_PZ_HANDLE pz;

	shca_ok(dat_ia_open(SHCA_IA_NAME, 8, &async, &ia));
	shca_ok(dat_pz_create(ia, &pz));
	shca_refused(dat_ia_close(ia, DAT_CLOSE_GRACEFUL_FLAG), INVALID_STATE,
		     INVALID_STATE_IA_IN_USE, "1 PZ object(s) remain");
	shca_refused(dat_ia_close(f->ia, 7), INVALID_PARAMETER, INVALID_ARG2, "flags is 0x7");
	shca_ok(dat_pz_free(pz));
	shca_ok(dat_ia_close(ia, DAT_CLOSE_GRACEFUL_FLAG));
	shca_refused(dat_ia_close(ia, DAT_CLOSE_GRACEFUL_FLAG), INVALID_HANDLE, INVALID_HANDLE_IA,
		     "no open IA");
}

static void abrupt_close_leaves_no_descriptor(void **state)
{
	(void)state;
	void *fixture;
	int descriptors = 0;

	/* The first round leaves what libibverbs and librdmacm keep for the process. */
	for (int round = 0; round < 3; round++) {
		descriptors = count_entries("/proc/self/fd");
		shca_set_up_connected(&fixture);
		shca_exchange(fixture);
		shca_tear_down(&fixture);
	}
	assert_int_equal(count_entries("/proc/self/fd"), descriptors);
}

static void names_on_one_device_are_related(void **state)
{
	struct shca_dat *f = *state;
	DAT_HA_RELATIONSHIP relationship;
	DAT_BOOLEAN related = DAT_FALSE;
	DAT_IA_HANDLE object;

	shca_ok(dat_registry_providers_related(SHCA_IA_NAME, "ofa-v2-cma", &relationship));
	assert_int_equal(relationship, DAT_HA_TRUE);
	shca_refused(dat_registry_providers_related(SHCA_IA_NAME, "none", &relationship),
		     PROVIDER_NOT_FOUND, NAME_NOT_REGISTERED, "no provider 'none'");

	shca_ok(dats_get_ia_handle(f->ia, &object));
	DAT_IA_HA_RELATED_FUNC dat_ia_ha_related =
		DAT_HANDLE_TO_PROVIDER(object)->ia_ha_related_func;

	shca_ok(dat_ia_ha_related(object, SHCA_IA_NAME, &related));
	assert_true(related);
	shca_refused(dat_ia_ha_related(object, "none", &related), INVALID_PARAMETER, INVALID_ARG2,
		     "'none' is no open IA");
}

static void every_object_keeps_a_context_and_knows_its_type(void **state)
{
	struct shca_dat *f = *state;
	const struct {
		DAT_HANDLE handle;
		DAT_HANDLE_TYPE type;
	} objects[] = {
		{ f->ia, DAT_HANDLE_TYPE_IA },	   { f->pz, DAT_HANDLE_TYPE_PZ },
		{ f->psp, DAT_HANDLE_TYPE_PSP },   { f->a.ep, DAT_HANDLE_TYPE_EP },
		{ f->a.lmr, DAT_HANDLE_TYPE_LMR }, { f->async, DAT_HANDLE_TYPE_EVD },
	};
	DAT_HANDLE_TYPE type;
	DAT_CONTEXT context;

	for (size_t i = 0; i < 6; i++)
		shca_ok(dat_set_consumer_context(objects[i].handle, SHCA_COOKIE(UINT64_MAX - i)));
	for (size_t i = 0; i < 6; i++) {
		shca_ok(dat_get_consumer_context(objects[i].handle, &context));
		assert_int_equal(context.as_64, UINT64_MAX - i);
		shca_ok(dat_get_handle_type(objects[i].handle, &type));
		assert_int_equal(type, objects[i].type);
	}
	shca_ok(dat_psp_free(f->psp));
	shca_refused(dat_set_consumer_context(f->psp, context), INVALID_HANDLE, INVALID_HANDLE1,
		     "has been freed");
	shca_refused(dat_get_consumer_context(f->pz, NULL), INVALID_PARAMETER, INVALID_ARG2,
		     "(context) is NULL");
	shca_refused(dat_get_handle_type(NULL, &type), INVALID_HANDLE, INVALID_HANDLE1,
		     "a null handle");
}

static void zone_cannot_be_freed_while_used_or_twice(void **state)
{
	struct shca_dat *f = *state;
	DAT_PZ_PARAM param;
	DAT_PZ_HANDLE pz;

	shca_ok(dat_pz_create(f->ia, &pz));
	shca_ok(dat_pz_query(pz, DAT_PZ_FIELD_ALL, &param));
	assert_ptr_equal(param.ia_handle, f->ia);
	shca_refused(dat_pz_query(pz, 6, &param), INVALID_PARAMETER, INVALID_ARG2,
		     "unknown bits 0x6");
	shca_refused(dat_pz_create(f->ia, NULL), INVALID_PARAMETER, INVALID_ARG2, "(pz) is NULL");

	DAT_LMR_HANDLE lmr = shca_register(f, pz, f->a.buffer, 16, DAT_MEM_PRIV_ALL_FLAG);

	shca_refused(dat_pz_free(pz), INVALID_STATE, INVALID_STATE_PZ_IN_USE, "still used by 1");
	shca_ok(dat_lmr_free(lmr));
	shca_refused(dat_lmr_free(lmr), INVALID_HANDLE, INVALID_HANDLE_LMR, "has been freed");
	shca_ok(dat_pz_free(pz));
	shca_refused(dat_pz_free(pz), INVALID_HANDLE, INVALID_HANDLE_PZ, "has been freed");
}

static void each_memory_type_registers_the_same_bytes(void **state)
{
	struct shca_dat *f = *state;
	const DAT_REGION_DESCRIPTION regions[] = {
		[DAT_MEM_TYPE_VIRTUAL] = { .for_va = f->a.buffer },
		[DAT_MEM_TYPE_LMR] = { .for_lmr_handle = f->a.lmr },
		[DAT_MEM_TYPE_SHARED_VIRTUAL] = { .for_shared_memory.virtual_address =
							  f->a.buffer },
	};

	for (DAT_MEM_TYPE type = 0; type < 3; type++) {
		DAT_LMR_HANDLE lmr;
		DAT_RMR_CONTEXT rkey;
		DAT_VADDR address;
		DAT_VLEN size;

		shca_ok(dat_lmr_create(f->ia, type, regions[type],
				       type == DAT_MEM_TYPE_LMR ? 0 : SHCA_BUFFER_SIZE, f->pz,
				       DAT_MEM_PRIV_READ_FLAG, DAT_VA_TYPE_VA, &lmr, &f->a.lkey,
				       &rkey, &size, &address));
		assert_int_equal(address, (uintptr_t)f->a.buffer);
		assert_int_equal(size, SHCA_BUFFER_SIZE);

		DAT_LMR_PARAM param = shca_lmr_param(lmr);

		assert_int_equal(param.mem_type, type);
		assert_int_equal(param.mem_priv, DAT_MEM_PRIV_READ_FLAG);
		assert_int_equal(param.rmr_context, rkey);
		assert_ptr_equal(param.pz_handle, f->pz);
		shca_exchange(f);
	}
	shca_refused(dat_lmr_query(f->a.lmr, DAT_LMR_FIELD_ALL, NULL), INVALID_PARAMETER,
		     INVALID_ARG3, "(param) is NULL");
}

static DAT_RETURN try_region(struct shca_dat *f, DAT_MEM_TYPE type, void *start, DAT_VLEN length,
			     DAT_MEM_PRIV_FLAGS privileges, DAT_VA_TYPE va_type)
{
	DAT_LMR_HANDLE lmr;

	return dat_lmr_create(f->ia, type, (DAT_REGION_DESCRIPTION){ .for_va = start }, length,
			      f->pz, privileges, va_type, &lmr, NULL, NULL, NULL, NULL);
}

static void bad_regions_are_refused(void **state)
{
	struct shca_dat *f = *state;
	const DAT_MEM_PRIV_FLAGS all = DAT_MEM_PRIV_ALL_FLAG;
	void *read_only = mmap(NULL, 4096, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	DAT_LMR_HANDLE lmr;

	shca_refused(try_region(f, 9, f->a.buffer, 8, all, 0), INVALID_PARAMETER, INVALID_ARG2,
		     "memory type is 9");
	shca_refused(try_region(f, 0, NULL, 8, all, 0), INVALID_PARAMETER, INVALID_ARG3,
		     "address) is NULL");
	shca_refused(try_region(f, 0, read_only, 8, all, 0), INVALID_PARAMETER, INVALID_ARG3,
		     "read-only");
	shca_refused(try_region(f, 0, f->a.buffer, 0, all, 0), INVALID_PARAMETER, INVALID_ARG4,
		     "length is 0");
	shca_refused(try_region(f, 0, f->a.buffer, UINT64_MAX, all, 0), INVALID_PARAMETER,
		     INVALID_ARG4, "max_mr_size");
	shca_refused(try_region(f, 0, f->a.buffer, 8, 0x800, 0), INVALID_PARAMETER, INVALID_ARG6,
		     "unknown bits 0x800");
	shca_refused(try_region(f, 0, f->a.buffer, 8, all, DAT_VA_TYPE_ZB), MODEL_NOT_SUPPORTED,
		     NO_SUBTYPE, "zero-based");
	shca_refused(dat_lmr_create(f->ia, 0, (DAT_REGION_DESCRIPTION){ f->a.buffer }, 8, NULL, all,
				    0, &lmr, NULL, NULL, NULL, NULL),
		     INVALID_HANDLE, INVALID_HANDLE_PZ, "PZ handle is null");
	munmap(read_only, 4096);
}

static void sync_checks_its_segments(void **state)
{
	struct shca_dat *f = *state;
	DAT_LMR_TRIPLET iov[] = { shca_local(&f->a, 0, 8),
				  shca_local(&f->b, 8, SHCA_BUFFER_SIZE - 8) };

	shca_ok(dat_lmr_sync_rdma_read(f->ia, iov, 2));
	shca_ok(dat_lmr_sync_rdma_write(f->ia, iov, 2));
	iov[1].segment_length++;
	shca_refused(dat_lmr_sync_rdma_read(f->ia, iov, 2), INVALID_PARAMETER, INVALID_ARG2,
		     "iov[1]");
	shca_refused(dat_lmr_sync_rdma_write(f->ia, NULL, 1), INVALID_PARAMETER, INVALID_ARG2,
		     "(iov) is NULL");
}

SHCA_DAT_MAIN(cmocka_unit_test(every_supplied_name_opens_for_both_kinds_of_program),
	      SHCA_DAT_TEST(open_refuses_bad_arguments),
	      SHCA_DAT_TEST(second_ia_can_share_the_asynchronous_evd_and_outlive_it),
	      SHCA_DAT_TEST(query_gives_usable_limits_and_named_attributes),
	      SHCA_DAT_TEST(graceful_close_names_what_remains),
	      cmocka_unit_test(abrupt_close_leaves_no_descriptor),
	      SHCA_DAT_TEST(names_on_one_device_are_related),
	      SHCA_DAT_TEST(every_object_keeps_a_context_and_knows_its_type),
	      SHCA_DAT_TEST(zone_cannot_be_freed_while_used_or_twice),
	      SHCA_CONNECTED_TEST(each_memory_type_registers_the_same_bytes),
	      SHCA_DAT_TEST(bad_regions_are_refused), SHCA_DAT_TEST(sync_checks_its_segments))
