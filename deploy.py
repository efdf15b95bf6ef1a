from hostler import operations

operations.set_up()
operations.build_images()
operations.stage_models()
operations.write_units()
operations.switch()
operations.smoke_check()
