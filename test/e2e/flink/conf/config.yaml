# For the Flink that the tests and the benchmark start: it must not be reachable from another machine.
jobmanager.bind-host: 127.0.0.1
jobmanager.rpc.address: 127.0.0.1
taskmanager.bind-host: 127.0.0.1
taskmanager.host: 127.0.0.1
rest.address: 127.0.0.1
rest.bind-address: 127.0.0.1
rest.bind-port: 0
# A failure should end the run, and not be retried out of sight.
restart-strategy.type: none
