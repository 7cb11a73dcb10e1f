"""librdkafka as the other party of the Kafka tests: its mock cluster, its producer and its consumer.

Prints the brokers, and then answers each line [method, ...arguments] with a line. Bytes travel as Latin-1 text.
With brokers as its argument, it starts no mock. It ends with its input.
"""
import ctypes
import json
import os
import sys

from confluent_kafka import Consumer, Producer, TopicPartition
from confluent_kafka.admin import AdminClient, NewTopic

QUIET = {'log_level': 0}
lib = ctypes.CDLL(os.path.join(sys.prefix, 'lib', 'librdkafka.dylib' if sys.platform == 'darwin' else 'librdkafka.so'))


def start_mock():
    for name in ['rd_kafka_conf_new', 'rd_kafka_new', 'rd_kafka_mock_cluster_new']:
        getattr(lib, name).restype = ctypes.c_void_p
    lib.rd_kafka_mock_cluster_bootstraps.restype = ctypes.c_char_p
    conf = ctypes.c_void_p(lib.rd_kafka_conf_new())
    lib.rd_kafka_conf_set(conf, b'log_level', b'0', None, 0)
    cluster = ctypes.c_void_p(lib.rd_kafka_mock_cluster_new(ctypes.c_void_p(lib.rd_kafka_new(0, conf, None, 0)), 3))
    return cluster, lib.rd_kafka_mock_cluster_bootstraps(cluster).decode()


cluster, brokers = (None, sys.argv[1]) if len(sys.argv) > 1 else start_mock()
common = {'bootstrap.servers': brokers, **QUIET}
producers = {}
created = []


def to_bytes(text):
    return None if text is None else text.encode('latin1')


def to_text(data):
    return None if data is None else data.decode('latin1')


def mock(name, *args):
    return getattr(lib, 'rd_kafka_mock_' + name)(cluster, *[it.encode() if isinstance(it, str) else it for it in args])


def fail_next(api_key, codes):
    mock('push_request_errors_array', api_key, ctypes.c_size_t(len(codes)), (ctypes.c_int * len(codes))(*codes))


def create(topic, partitions):
    if cluster:
        mock('topic_create', topic, partitions, 3)
        for partition in range(partitions):
            mock('partition_set_leader', topic, partition, 1 + partition % 3)
    else:
        admin = AdminClient(common)
        admin.create_topics([NewTopic(topic, partitions)])[topic].result()
        created.append(topic)
        while len(admin.list_topics(topic, 30).topics[topic].partitions) < partitions:
            pass


def produce(topic, messages, codec):
    if codec not in producers:
        producers[codec] = Producer({**common, 'compression.type': codec, 'partitioner': 'murmur2', 'linger.ms': 1000})
    producer = producers[codec]
    producer.list_topics(topic, 30)
    errors = []
    for it in messages:
        producer.produce(
            topic,
            value=to_bytes(it['value']),
            key=to_bytes(it.get('key')),
            partition=it.get('partition', -1),
            timestamp=it.get('timestamp', 0),
            headers=[(name, to_bytes(value)) for name, value in it.get('headers', [])],
            on_delivery=lambda error, _: error and errors.append(error),
        )
    assert producer.flush(60) == 0 and not errors, errors


consumer = Consumer(
    {**common, 'group.id': 'tailrace-tests', 'enable.auto.commit': False, 'check.crcs': True, 'fetch.wait.max.ms': 1}
)


def consume(topic):
    partitions = consumer.list_topics(topic, 30).topics[topic].partitions
    ranges = {it: consumer.get_watermark_offsets(TopicPartition(topic, it), 30) for it in partitions}
    consumer.assign([TopicPartition(topic, it, first) for it, (first, end) in ranges.items() if first < end])
    left = sum(end - first for first, end in ranges.values())
    messages = []
    while len(messages) < left:
        it = consumer.poll(60)
        assert it is not None and not it.error(), it and it.error()
        if it.offset() < ranges[it.partition()][1]:
            headers = [[name, to_text(value)] for name, value in it.headers() or []]
            messages.append(
                {'partition': it.partition(), 'key': to_text(it.key()), 'value': to_text(it.value()), 'headers': headers}
            )
    consumer.unassign()
    return sorted(messages, key=lambda it: it['partition'])


METHODS = {it.__name__: it for it in [mock, fail_next, create, produce, consume]}
print(json.dumps({'result': brokers}), flush=True)
for line in sys.stdin:
    method, *args = json.loads(line)
    try:
        answer = {'result': METHODS[method](*args)}
    except Exception as error:
        answer = {'error': repr(error)}
    print(json.dumps(answer), flush=True)
if created:
    admin = AdminClient(common)
    for deletion in admin.delete_topics(created).values():
        deletion.result()
os._exit(0)
