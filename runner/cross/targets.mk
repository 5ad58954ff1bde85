# Runners for devices. Once a compiler is known, every build keeps its runner up to date.
NDK ?= $(or $(ANDROID_NDK_HOME),$(ANDROID_NDK_ROOT),$(ANDROID_NDK))

.PHONY: arm android

arm:
	@tools/setup.sh arm
	@$(MAKE) --no-print-directory all

android:
	@test -n "$(NDK)" || { echo "Name the Android NDK: make android NDK=PATH" >&2; exit 2; }
	@tools/setup.sh build
	@cmake -S . -B build -DOPBLAME_NDK:PATH="$(NDK)" >/dev/null
	@cmake --build build -j $(JOBS)
