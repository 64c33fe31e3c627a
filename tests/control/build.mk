# The programs of test_control.py.

STEERED := $(CAPTURE)/steered $(CAPTURE)/steered_static
TEST_PROGRAMS += $(STEERED) $(CAPTURE)/switches

$(STEERED): | cuda $(CAPTURE)

$(CAPTURE)/steered: tests/control/steered.c $(CAPTURE_CUDART)
	$(CAPTURE_COMPILE) -o $@ $^ -ldl -pthread

$(CAPTURE)/steered_static: tests/control/steered.c $(OUT)/simgpu/libcudart_static.a
	$(CAPTURE_COMPILE) -o $@ $^ -ldl -pthread

$(CAPTURE)/switches: $(BUILD)/obj/tests/control/switches.o $(TRACEFMT_OBJECTS) | $(CAPTURE)
	$(LINK) -o $@ $^ -lzstd
$(BUILD)/obj/tests/control/switches.o: PART_CFLAGS = -Itracefmt
