# Builds the stand-in Level Zero driver. See README.md.
CXXFLAGS ?= -O1

compile := $(CXX) -std=c++17 -Wall -Wextra -fPIC -pthread -fvisibility=hidden -I../../../native/src \
  $(CPPFLAGS) $(CXXFLAGS)
link := $(CXX) -shared -pthread $(CXXFLAGS) $(LDFLAGS)

.PHONY: clean always
.DELETE_ON_ERROR:

# The loader closes its drivers at exit, when other threads may still be in a call.
build/libze_stand_in.so: build/driver.o
	$(link) -Wl,-z,nodelete -o $@ $^

# A unity build, like the addon's. Adding or removing a file changes the folder's time.
build/driver.cc: driver build/commands
	printf '#include "%s"\n' driver/*.cc >$@

build/driver.o: build/driver.cc
	$(compile) -I. -MMD -MP -c -o $@ $<

# Touched only when the compiler or a flag changes, which rebuilds everything.
build/commands: always
	@mkdir -p build
	@echo '$(compile) $(link)' | cmp -s - $@ || echo '$(compile) $(link)' >$@

clean:
	rm -rf build

-include build/driver.d
