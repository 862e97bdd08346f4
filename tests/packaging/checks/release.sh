# What `npm run release` makes.
needs_release
cd "$release"
version=$(node -p "require('$clone/package.json').version")
succeeds diff <(LC_ALL=C ls) <(printf '%s\n' "memlane-$version"{-py3-none-any.whl,.tgz} \
  memlane-{cli,native,protocol,topology,transport}-"$version".tgz)

succeeds tar -tf "memlane-$version.tgz"
did_not_print node_modules

mkdir "$scratch/native"
tar -xf memlane-native-*.tgz -C "$scratch/native"
for major in $NODE_MAJORS; do
  abi=$("$("$root/scripts/toolchain.sh" "nodejs=$major")/bin/node" -p process.versions.modules)
  addon=$scratch/native/package/prebuilds/linux-x64/memlane.abi$abi.glibc.node

  # RHEL 8 and Debian 10 have glibc 2.28, and the libgcc of GCC 8, whose last version is GCC_7.0.0.
  succeeds readelf --version-info --wide "$addon"
  printed 'Name: GLIBC_2\.'
  did_not_print 'GLIBCXX|CXXABI|GLIBC_[A-Z]'
  for limit in GLIBC_2.28 GCC_7.0.0; do
    newest=$({ grep -oE "${limit%_*}_[0-9.]+" "$log" && echo $limit; } | sort -V | tail -1)
    [ "$newest" = $limit ] || fail "the addon for Node $major needs $newest"
  done

  succeeds readelf --dynamic "$addon"
  printed 'Flags: .*NODELETE'
  did_not_print 'RPATH|RUNPATH|libstdc\+\+'
done
passed 'the prebuilt addons need glibc 2.28 at most, and no libstdc++'

for tarball in *.tgz; do
  succeeds "$tools/.bin/publint" run --strict "$tarball"
  # The two exports left out are for memlane's own ES modules.
  succeeds "$tools/.bin/attw" "$tarball" --profile node16 --no-definitely-typed --exclude-entrypoints internal built
done
passed 'publint and attw'
