#include "dat/common/explain.h"
#include "dat/common/names.h"

DAT_RETURN dat_strerror(DAT_RETURN ret, const char **type_name, const char **subtype_name)
{
	const char *type = shca_dat_type_name(ret);
	const char *subtype = DAT_GET_SUBTYPE(ret) ? shca_dat_subtype_name(ret) : "";

	if (!type_name)
		return shca_dat_null(__func__, 2, "type_name");
	/* Programs print the two strings without looking at what this call returns. */
	*type_name = type ? type : "unknown type";
	if (subtype_name)
		*subtype_name = subtype ? subtype : "unknown subtype";
	if (!type || !subtype)
		return shca_dat_fail(__func__, SHCA_DAT_BAD_ARG(1), "%#x is no DAT_RETURN", ret);
	return DAT_SUCCESS;
}
