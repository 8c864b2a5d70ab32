# make               for Amlogic's nnsdk. NNSDK_INCLUDE and NNSDK_LIB name the folders that hold nn_sdk.h and
#                    libnnsdk.so, where Khadas's package has not put them on the compiler's own paths.
# make NPU=openvx    for plain OpenVX, and also the library through which the Python program uses it.
#                    OPENVX names a folder that holds include/ and lib/, such as the simulator's.
NPU ?= nnsdk
NNSDK_INCLUDE ?= /usr/include
NNSDK_LIB ?= /usr/lib
CFLAGS ?= -O3 -Wall -Wextra

# With libstb-dev installed, the program reads JPEG and PNG as well as PPM. `make STB=` leaves it out.
STB ?= $(wildcard /usr/include/stb/stb_image.h)

ifeq ($(NPU),nnsdk)
NPU_FLAGS = -I"$(NNSDK_INCLUDE)"
NPU_LIBS = -L"$(NNSDK_LIB)" -lnnsdk
all: run_model
else ifeq ($(NPU),openvx)
# The old kind of run path also serves the libraries that libOpenVX itself needs.
NPU_FLAGS = -DWITH_OPENVX $(if $(OPENVX),-isystem "$(OPENVX)/include")
OPENVX_PATHS = -L"$(OPENVX)/lib" -Xlinker -rpath -Xlinker "$$(cd "$(OPENVX)/lib" && pwd)" -Wl,--disable-new-dtags
NPU_LIBS = $(if $(OPENVX),$(OPENVX_PATHS)) -lOpenVX
all: run_model libnpu_openvx.so
else
$(error NPU is "$(NPU)"; choose nnsdk or openvx)
endif

BACK_END = npu_$(NPU).c files.c fit.c resize.c tensors.c model.c
DECODING = decode.c objects.c masks.c regions.c tail.c task.c rows.c
SOURCES = main.c options.c answer.c print.c check.c pictures.c exif.c saving.c $(DECODING) $(BACK_END)

# On ARM, compilers fuse multiplies with adds unless they are told not to. That would round otherwise than prep.
COMPILE = $(CC) -std=c99 -ffp-contract=off -fno-math-errno $(CFLAGS) $(NPU_FLAGS)

run_model: $(SOURCES) $(wildcard *.h) .built-for-$(NPU)
	$(COMPILE) $(if $(STB),-DWITH_STB) $(SOURCES) -o $@ $(LDFLAGS) $(NPU_LIBS) $(if $(STB),-lstb) -lm

libnpu_openvx.so: $(BACK_END) $(wildcard *.h)
	$(COMPILE) -shared -fPIC $(BACK_END) -o $@ $(LDFLAGS) $(NPU_LIBS) -lm

# A change of back end builds the program again.
.built-for-$(NPU):
	@rm -f .built-for-* run_model && touch $@

clean:
	rm -f run_model libnpu_openvx.so .built-for-*

.PHONY: all clean
