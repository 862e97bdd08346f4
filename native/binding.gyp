{
  "targets": [
    {
      "target_name": "memlane",
      # A unity build: each of these includes several source files. Most of the time of a small file
      # goes to templates that every file instantiates, so this about halves the build.
      "sources": [
        "src/units/binding.cc",
        "src/units/core.cc",
        "src/units/cuda.cc",
        "src/units/exports_cuda.cc",
        "src/units/exports_other.cc",
        "src/units/exports_ze.cc",
        "src/units/host.cc",
        "src/units/keys.cc",
        "src/units/net.cc",
        "src/units/ucx.cc",
        "src/units/ze.cc"
      ],
      "include_dirs": ["src"],
      "cflags": [
        "-Wall",
        "-Wextra",
        "-fvisibility=hidden",
        "-isystem <!(node -p \"path.dirname(require.resolve('nan'))\")",
        "-isystem <(node_root_dir)/include/node",
        "-idirafter <(node_root_dir)/include"
      ],
      "cflags!": ["-Wno-unused-parameter"],
      "cflags_cc!": ["-fno-exceptions", "-fno-rtti"],
      # The addon's threads outlive the worker that loaded it, so its code must stay mapped.
      "ldflags": ["-Wl,-z,nodelete"],
      "libraries": ["-ldl"]
    }
  ]
}
