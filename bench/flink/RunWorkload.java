import java.nio.file.Files;
import java.nio.file.Path;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import org.apache.flink.api.common.eventtime.WatermarkStrategy;
import org.apache.flink.api.connector.sink2.Sink;
import org.apache.flink.configuration.Configuration;
import org.apache.flink.configuration.GlobalConfiguration;
import org.apache.flink.streaming.api.datastream.DataStream;
import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;

/** The twin of run-workload.mjs. Takes the workload, the counts of events and keys, and a state folder. */
public final class RunWorkload {
  public static void main(String[] args) throws Exception {
    int count = Integer.parseInt(args[1]);
    Configuration configuration = GlobalConfiguration.loadConfiguration(System.getProperty("flink.conf"));
    configuration.setString("state.backend.type", "hashmap");
    configuration.setString("execution.checkpointing.interval", "1s");
    configuration.setString("execution.checkpointing.storage", "filesystem");
    configuration.setString("execution.checkpointing.dir", Path.of(args[3]).toUri().toString());
    configuration.setString("pipeline.object-reuse", "true");
    // Makes it an error if any type falls back to Kryo, which would slow Flink down.
    configuration.setString("pipeline.generic-types", "false");

    StreamExecutionEnvironment env = StreamExecutionEnvironment.createLocalEnvironment(1, configuration);
    DataStream<Event> events =
        env.fromSequence(0, count - 1)
            .map(new Events(count, Integer.parseInt(args[2])))
            .assignTimestampsAndWatermarks(
                WatermarkStrategy.<Event>forMonotonousTimestamps()
                    .withTimestampAssigner((event, unset) -> event.time));
    Sink<Result> sink = context -> new Checksum();
    query(args[0], events).sinkTo(sink);
    env.execute();

    Checksum sums = Checksum.finished;
    System.out.printf(
        "{\"cpuNsPerEvent\":%s,\"checksum\":{\"results\":%s,\"hash\":%s},\"checkpoints\":%s,\"peakMb\":%s}%n",
        Events.cpuNsPerEvent, sums.results, sums.hash, sums.checkpoints, peakMb());
  }

  private static DataStream<Result> query(String workload, DataStream<Event> events) {
    return switch (workload) {
      case "tumbling" -> TumblingWorkload.query(events);
      case "process" -> ProcessWorkload.query(events);
      default -> throw new IllegalArgumentException(workload);
    };
  }

  /** Null where there is no /proc. */
  private static Long peakMb() throws Exception {
    Path status = Path.of("/proc/self/status");
    if (!Files.exists(status)) return null;
    Matcher peak = Pattern.compile("VmHWM:\\s*(\\d+)").matcher(Files.readString(status));
    return peak.find() ? Long.parseLong(peak.group(1)) / 1024 : null;
  }
}
