# Builds the stand-in driver and the addon that lets tests call C functions. See README.md.
BUILD ?= build
CXXFLAGS ?= -O1

native := ../../../native
node_prefix := $(or $(npm_config_nodedir),$(shell node -p "path.resolve(process.execPath, '../..')"))

compile := $(CXX) -std=c++17 -Wall -Wextra -fPIC -pthread -fvisibility=hidden -fno-strict-aliasing \
  -I$(native)/src -I$(native)/include -I$(native)/kernels -isystem $(node_prefix)/include/node \
  $(CPPFLAGS) $(CXXFLAGS)
link := $(CXX) -shared -pthread $(CXXFLAGS) $(LDFLAGS)

.PHONY: all clean always
.DELETE_ON_ERROR:

all: $(BUILD)/libcuda.so.1 $(BUILD)/ffi.node

# Stream threads outlive a dlclose, so their code must too.
$(BUILD)/libcuda.so.1: $(BUILD)/driver.o
	$(link) -Wl,-soname,libcuda.so.1 -Wl,-z,nodelete -o $@ $^

$(BUILD)/ffi.node: $(BUILD)/ffi.o
	$(link) -o $@ $^ -ldl

# A unity build, like the addon's. Adding or removing a file changes the folder's time.
$(BUILD)/driver.cc: driver $(BUILD)/commands
	printf '#include "%s"\n' driver/*.cc >$@

$(BUILD)/driver.o: $(BUILD)/driver.cc
	$(compile) -I. -MMD -MP -c -o $@ $<

$(BUILD)/ffi.o: ffi.cc $(BUILD)/commands
	$(compile) -MMD -MP -c -o $@ $<

# Touched only when the compiler or a flag changes, which rebuilds everything.
$(BUILD)/commands: always
	@mkdir -p $(BUILD)
	@echo '$(compile) $(link)' | cmp -s - $@ || echo '$(compile) $(link)' >$@

clean:
	rm -rf $(BUILD)

-include $(BUILD)/driver.d $(BUILD)/ffi.d
