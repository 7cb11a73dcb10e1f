import org.apache.flink.api.common.eventtime.WatermarkStrategy;
import org.apache.flink.api.common.serialization.Encoder;
import org.apache.flink.connector.file.sink.FileSink;
import org.apache.flink.connector.file.src.FileSource;
import org.apache.flink.connector.file.src.reader.TextLineInputFormat;
import org.apache.flink.core.fs.Path;
import org.apache.flink.shaded.jackson2.com.fasterxml.jackson.databind.ObjectMapper;
import org.apache.flink.shaded.jackson2.com.fasterxml.jackson.databind.ObjectReader;
import org.apache.flink.shaded.jackson2.com.fasterxml.jackson.databind.ObjectWriter;
import org.apache.flink.streaming.api.datastream.DataStream;
import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;
import org.apache.flink.streaming.api.functions.sink.filesystem.bucketassigners.BasePathBucketAssigner;
import org.apache.flink.streaming.api.functions.sink.filesystem.rollingpolicies.OnCheckpointRollingPolicy;

/** Flink's file connector with Jackson, where job.mjs has files.read and files.write. */
final class JsonLines {
  private static final ObjectReader READER = new ObjectMapper().readerFor(Event.class);
  private static final ObjectWriter WRITER = new ObjectMapper().writerFor(Result.class);

  static DataStream<Event> read(StreamExecutionEnvironment env, Settings settings) {
    FileSource<String> source =
        FileSource.forRecordStreamFormat(new TextLineInputFormat(), new Path(settings.input)).build();
    Stopwatch stopwatch = new Stopwatch(settings.events);
    return env.fromSource(source, WatermarkStrategy.noWatermarks(), "events")
        .map(
            line -> {
              stopwatch.tick();
              return READER.<Event>readValue(line);
            })
        .returns(Event.class);
  }

  static FileSink<Result> sink(Settings settings) {
    Encoder<Result> encoder =
        (result, stream) -> {
          // Flink's stream has no buffer, so a line goes out in one write.
          stream.write((WRITER.writeValueAsString(result) + '\n').getBytes("UTF-8"));
        };
    return FileSink.forRowFormat(new Path(settings.output), encoder)
        .withBucketAssigner(new BasePathBucketAssigner<>())
        .withRollingPolicy(OnCheckpointRollingPolicy.build())
        .build();
  }
}
