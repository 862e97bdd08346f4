# Where no prebuilt addon fits, the release compiles one with the Node that runs this script.
enter_project_with memlane
rm -r node_modules/@memlane/native/prebuilds
write_consumer memlane protocol

fails node_modules/.bin/memlane info
printed '^memlane: .* has not been built.* no prebuilt one for Node .* run: '
did_not_print '^ +at '
follow_advice memlane
succeeds node protocol.mjs
passed 'the advice for a missing addon compiles it'
