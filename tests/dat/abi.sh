#!/usr/bin/env bash
# Our headers and library beside Debian's: every name that theirs have must mean the same in ours.
# shellcheck source=../lib/harness.sh
source "$(dirname "$0")/../lib/harness.sh"

export LC_ALL=C
here=$(dirname "$0")
ours=$here/../../dat/include
includes='#include <netinet/in.h>
#include <dat2/udat.h>
#include <dat2/dat_registry.h>
#include <dat2/dat_ib_extensions.h>'

# Offloaded collectives, and macros that do not compile in the stock headers either.
left_out='COLLECTIVE_(TYPE|REDUCE_OP_|DATA_TYPE|REDUCE_DATA|RANK|ID|MEMBER$|GROUP$|HANDLE$)'
left_out+='|^DAT_IB_COLL_[A-Z_]*$|MAX_DTO_PER_OP$'

# Prints the stock headers without what they include, a declaration or macro a line.
stock_declarations() {
	cc -E -dD -x c - <<<"$includes" |
		awk '/^# [0-9]/ { wanted = $3 ~ /dat2\//; next }
		     !wanted { next }
		     /^#/ { print "\n" $0; next }
		     { for (i = 1; i <= length($0); i++) {
			c = substr($0, i, 1); depth += (c == "{") - (c == "}")
			printf "%s", c == ";" && !depth ? "\n" : c }
		       printf " " }' | tr -s ' \t' ' ' | sed 's/^ //'
}

# Turns those into statements that print each constant, size and offset.
statements() {
	awk -v left_out="$left_out" -v not_numbers='AGENT_NULL|_FUNC_|EXPORT|STATUS$|RELATED' '
	function show(name, expression) { if (name !~ left_out) print "SHOW(" expression ");" }
	$1 == "#define" && $2 ~ /^DAT_[A-Z0-9_]*$/ && NF > 2 && $2 !~ not_numbers {
		if ($2 ~ /ATTR_(COUNTERS|FETCH|CMP|IMMED|UD)/) print "puts(" $2 ");"
		else show($2, $2)
	}
	/^typedef/ && $NF ~ /^DAT_[A-Z0-9_]*$/ { show($NF, "sizeof(" $NF ")") }
	/^(typedef )?(enum|struct|union) [a-z_]* ?{/ && !/collective_group/ {
		body = $0; sub(/^[^{]*{/, "", body); sub(/}[^}]*$/, "", body)
		kind = $1 == "typedef" ? $2 : $1
		tag = $1 == "typedef" ? $3 : $2; sub(/{.*/, "", tag)
		if (kind == "enum") {
			count = split(body, items, ",")
			for (i = 1; i <= count; i++)
				if (split(items[i], words, " ")) show(words[1], words[1])
			next
		}
		gsub(/{[^}]*} ?;/, ";", body); gsub(/{[^}]*}/, "", body); gsub(/\[[^]]*\]/, "", body)
		count = split(body, items, ";")
		for (i = 1; i <= count; i++)
			if ((last = split(items[i], words, "[ *]+")) > 2 && words[last] != "")
				print "FIELD(" kind " " tag ", " words[last] ");"
	}'
}

constants_sizes_and_offsets() {
	cat >"$work/facts.c" <<-TEXT
		$includes
		#define SHOW(x) printf("%s %#llx\n", #x, (unsigned long long)(x))
		#define FIELD(type, f) SHOW(offsetof(type, f)); SHOW(sizeof(((type *)0)->f))
		int main(void) {
		$(stock_declarations | statements)
		FIELD(DAT_IB_EXTENSION_EVENT_DATA, remote_ah);
		}
	TEXT
	cc -w "$work/facts.c" -o "$work/stock"
	cc -w -I"$ours" "$work/facts.c" -o "$work/ours"
	"$work/stock" >"$work/stock.txt"
	"$work/ours" | diff "$work/stock.txt" - || fail "the headers differ"
	echo "$(wc -l <"$work/stock.txt") facts agree"
	(($(wc -l <"$work/stock.txt") > 1300)) || fail "too few facts were found to compare"
}

# prototypes [OPTION...]: without const, which ours add, and in terms of the same type names.
prototypes() {
	gcc -w "$@" -fsyntax-only -aux-info "$work/aux" -x c - <<<"$includes"
	grep -o 'extern DAT_RETURN dat_.*' "$work/aux" |
		sed 's/const //g; s/DAT_PVOID/void */g; s/DAT_NAME_PTR/char */g; s/ //g' | sort
}

same_prototypes() {
	prototypes >"$work/stock.txt"
	prototypes -I"$ours" | diff "$work/stock.txt" - || fail "the prototypes differ"
	(($(wc -l <"$work/stock.txt") == 83)) || fail "not all 83 prototypes were found"
}

exports() {
	nm --dynamic --defined-only "$1" | awk '/@DAT_2\.0$/ && $2 == "T" { print $3 }' | sort
}

same_exports() {
	exports "$(cc -print-file-name=libdat2.so)" >"$work/stock.txt"
	exports "$SHCA_BUILD/lib/softhca/libdat2.so.2" | diff "$work/stock.txt" - ||
		fail "the exports differ"
	(($(wc -l <"$work/stock.txt") == 74)) || fail "not all 74 exports were found"
}

need cc gcc nm
[[ -e /usr/include/dat2/udat.h ]] || skip "libdapl-dev is not installed"
check constants_sizes_and_offsets
check same_prototypes
check same_exports
finish
