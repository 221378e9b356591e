add_layer(platform/process USES model)
compile_by_folder(ridgeline_process)
