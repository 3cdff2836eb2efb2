run ->(env) { [200, {}, ["hello #{env['REMOTE_ADDR']} #{env['rack.input'].read}"]] }
