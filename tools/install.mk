# `make install`, `make uninstall`, `make dist`, `make deb` and `make check-aarch64`.
# The layout under PREFIX is fixed, because ktrace looks for its library in ../lib.

PREFIX ?= /usr/local
INSTALL ?= install

# Each word is SOURCE:PLACE, with PLACE relative to PREFIX. The library is in a list of its own,
# since it is built only with a CUDA toolkit.
INSTALLED_PROGRAM = $(BUILD)/ktrace:bin/ktrace
INSTALLED_LIBRARY = $(BUILD)/libktrace.so:lib/libktrace.so
INSTALLED_DATA = README.md:share/doc/ktrace/README.md \
	man/report.png:share/doc/ktrace/man/report.png \
	tools/completion.bash:share/bash-completion/completions/ktrace \
	tools/completion.zsh:share/zsh/site-functions/_ktrace \
	$(foreach f,$(MAN_PAGES),$(f):share/man/man$(subst .,,$(suffix $(f)))/$(notdir $(f))) \
	$(foreach f,$(wildcard tools/nightly/*),$(f):share/doc/ktrace/nightly/$(notdir $(f)))

# Some shells leave the ~ of PREFIX=~/.local as it is.
from_home = $(if $(filter ~ ~/%,$(firstword $(1))),$(HOME)$(patsubst ~%,%,$(1)),$(if \
	$(filter ~%,$(firstword $(1))),$(error Give $(1) as a full path),$(1)))
destination = $(call from_home,$(DESTDIR))$(call from_home,$(PREFIX))
install_files = for file in $(2); do \
	$(INSTALL) -D -m $(1) "$${file%:*}" "$(destination)/$${file\#*:}" || exit; done

.PHONY: install uninstall dist deb check-aarch64

# A library that is already built is installed even if no toolkit is in sight, as under sudo.
install: all
	@$(call install_files,755,$(INSTALLED_PROGRAM))
	@[ ! -e $(BUILD)/libktrace.so ] || $(call install_files,644,$(INSTALLED_LIBRARY))
	@$(call install_files,644,$(INSTALLED_DATA))
	@echo "Installed ktrace $(VERSION) in $(destination)"

uninstall:
	@for file in $(INSTALLED_PROGRAM) $(INSTALLED_LIBRARY) $(INSTALLED_DATA); do \
		rm -f "$(destination)/$${file#*:}" || exit; done
	@for name in /nightly /man ""; do folder="$(destination)/share/doc/ktrace$$name"; \
		[ ! -d "$$folder" ] || rmdir --ignore-fail-on-non-empty "$$folder" || exit; done
	@echo "Removed ktrace from $(destination)"

dist:
	@tools/dist $(OUT)/ktrace-$(VERSION).tar.gz

deb: all $(BUILD)/libktrace.so
	@rm -rf $(OUT)/deb
	@$(MAKE) --no-print-directory install DESTDIR=$(OUT)/deb/root PREFIX=/usr >/dev/null
	@tools/deb $(OUT)/deb $(VERSION) $(OUT)
	@rm -rf $(OUT)/deb

check-aarch64: $(OUT)/ktrace | cuda
	@tools/check-aarch64 $(OUT) '$(CUDA_HOME)'
