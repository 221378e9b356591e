add_layer(platform/process USES model)
