/* A user's program around a runtime of their own, whose tensors are files:
 *
 *     own_runtime MODEL FRAME WIDTH HEIGHT INPUT OUTPUT...
 *
 * The frame is RGB, and each tensor is FILE,TYPE,SCALE,ZERO_POINT,BYTES,SIZE,SIZE... It writes the input's file, reads
 * those of the outputs, and prints each result's class, score and box. */
#include <stdio.h>
#include <stdlib.h>

#include "door.h"

static void *contents(const char *path, size_t length)
{
    void *bytes = calloc(1, length);
    FILE *file = fopen(path, "rb");
    if (file && (fread(bytes, 1, length, file) > length || fclose(file)))
        abort();
    return bytes;
}

static prep_buffer described(char *text)
{
    prep_buffer buffer = {NULL, 0, {PREP_UINT8, 0, 0}, {0}};
    const char *path = strtok(text, ",");
    buffer.stored.type = (prep_type)atoi(strtok(NULL, ","));
    buffer.stored.scale = (float)atof(strtok(NULL, ","));
    buffer.stored.zero_point = atoi(strtok(NULL, ","));
    buffer.length = (size_t)atol(strtok(NULL, ","));
    buffer.bytes = contents(path, buffer.length);
    for (int axis = 0; (text = strtok(NULL, ",")); axis++)
        buffer.sizes[axis] = (unsigned)atoi(text);
    return buffer;
}

int main(int argc, char **argv)
{
    prep_error error = {PREP_OK, ""};
    prep_buffer buffers[16];
    const int width = atoi(argv[3]), height = atoi(argv[4]), count = argc - 5;
    void *pixels = contents(argv[2], (size_t)width * height * 3);
    const prep_frame frame = prep_frame_of(PREP_RGB, width, height, pixels);
    for (int i = 0; i < count; i++)
        buffers[i] = described(argv[5 + i]);

    door_model *model = door_open(argv[1], NULL, &error);
    door_job *job = model ? door_new_job(model, &error) : NULL;
    if (job && door_fit_into(job, &frame, NULL, buffers, &error) == 0) {
        FILE *file = fopen(argv[5], "wb");
        fwrite(buffers[0].bytes, 1, buffers[0].length, file);
        fclose(file);
        const prep_results *found = door_decode_from(job, buffers + 1, count - 1, &error);
        for (int i = 0; found && i < found->count; i++) {
            const prep_result *one = &found->items[i];
            printf("class %d score %f box %f %f %f %f\n", one->class_number, one->score, one->box[0], one->box[1], one->box[2], one->box[3]);
        }
    }
    door_close(model);
    for (int i = 0; i < count; i++)
        free(buffers[i].bytes);
    free(pixels);
    fputs(error.message, stderr);
    return error.status != PREP_OK;
}
