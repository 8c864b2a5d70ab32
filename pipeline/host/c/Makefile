# make NNSDK_INCLUDE=/folder/of/nn_sdk.h NNSDK_LIB=/folder/of/libnnsdk.so
NNSDK_INCLUDE ?= /usr/include
NNSDK_LIB ?= /usr/lib
CFLAGS ?= -O3 -Wall -Wextra

# With libstb-dev installed, the program reads JPEG and PNG as well as PPM. `make STB=` leaves it out.
STB ?= $(wildcard /usr/include/stb/stb_image.h)

SOURCES = main.c files.c npu_nnsdk.c fit.c resize.c tensors.c decode.c model.c tail.c task.c

# -std=c99 also keeps gcc from fusing multiplies and adds, which would round otherwise than OpenCV.
run_model: $(SOURCES) $(wildcard *.h)
	$(CC) -std=c99 -fno-math-errno $(CFLAGS) $(if $(STB),-DWITH_STB) -I"$(NNSDK_INCLUDE)" $(SOURCES) -o $@ \
		$(LDFLAGS) -L"$(NNSDK_LIB)" -lnnsdk $(if $(STB),-lstb) -lm

clean:
	rm -f run_model

.PHONY: clean
