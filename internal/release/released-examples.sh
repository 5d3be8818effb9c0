#!/usr/bin/env bash
# released-examples.sh REVISION compiles that revision's Examples and example controller, unchanged,
# against the working tree's library.
. "$(dirname "$0")/modules.sh"

revision=$1
git cat-file -e "$revision^{commit}" 2>/dev/null || {
	echo "released-examples: skipped, because this clone does not have $revision"
	exit
}
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
git archive "$revision" | tar -x -C "$work"

# write_overlay DIRECTORY PATTERN makes the go command see the revision's matching files in place of ours.
write_overlay() {
	local name entries=()
	for name in $(find "$1" "$work/$1" -maxdepth 1 -name "$2" -exec basename {} \; | sort -u); do
		if [[ -f $work/$1/$name ]]; then
			entries+=("\"$PWD/$1/$name\": \"$work/$1/$name\"")
		else
			entries+=("\"$PWD/$1/$name\": \"\"")
		fi
	done
	(IFS=,; echo "{\"Replace\": {${entries[*]}}}") >"$work/overlay.json"
}

# An Example uses helpers from its package's other tests. Those may use names that were never released,
# so only the type errors in the files that hold Examples count.
for file in $(git grep -l '^func Example' "$revision" -- ':!examples' ':!internal' | cut -d: -f2); do
	dir=$(dirname "$file")
	write_overlay "$dir" '*_test.go'
	go list -C "$dir" -overlay "$work/overlay.json" -gcflags=-e -test -export . >/dev/null 2>"$work/errors" || true
	if grep -vE '^(#|\s|\S+_test\.go:[0-9]+:[0-9]+: )' "$work/errors" ||
		grep -E "/$(basename "$file"):|no required module|could not import" "$work/errors"; then
		fail "$file of $revision no longer compiles"
	fi
	echo "ok  $file"
done

write_overlay examples/controller '*.go'
go build -C examples/controller -overlay "$work/overlay.json" -o /dev/null . || fail "examples/controller of $revision no longer compiles"
echo "ok  examples/controller"
