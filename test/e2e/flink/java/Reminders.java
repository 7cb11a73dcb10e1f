import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.TreeMap;
import org.apache.flink.api.common.functions.OpenContext;
import org.apache.flink.api.common.functions.RuntimeContext;
import org.apache.flink.api.common.state.AggregatingState;
import org.apache.flink.api.common.state.AggregatingStateDescriptor;
import org.apache.flink.api.common.state.ListState;
import org.apache.flink.api.common.state.ListStateDescriptor;
import org.apache.flink.api.common.state.MapState;
import org.apache.flink.api.common.state.MapStateDescriptor;
import org.apache.flink.api.common.state.ReducingState;
import org.apache.flink.api.common.state.ReducingStateDescriptor;
import org.apache.flink.api.common.state.ValueState;
import org.apache.flink.api.common.state.ValueStateDescriptor;
import org.apache.flink.api.common.typeinfo.Types;
import org.apache.flink.shaded.jackson2.com.fasterxml.jackson.databind.JsonNode;
import org.apache.flink.streaming.api.TimerService;
import org.apache.flink.streaming.api.functions.KeyedProcessFunction;
import org.apache.flink.util.Collector;
import org.apache.flink.util.OutputTag;

/** The twin of reminders in tailrace-job.ts. */
final class Reminders extends KeyedProcessFunction<String, Event, String> {
  static final OutputTag<String> SIDE = new OutputTag<>("side", Types.STRING);

  private final long grain;
  private final long delay;
  private final long repeatAfter;
  private final Report report;

  private transient ValueState<Long> pending;
  private transient ListState<String> names;
  private transient MapState<Long, String> lastByGap;
  private transient ReducingState<Long> sum;
  private transient AggregatingState<Event, Double> mean;

  Reminders(JsonNode step, Report report) {
    grain = step.get("grain").asLong();
    delay = step.get("delay").asLong();
    repeatAfter = step.get("repeatAfter").asLong();
    this.report = report;
  }

  @Override
  public void open(OpenContext unused) {
    RuntimeContext runtime = getRuntimeContext();
    pending = runtime.getState(new ValueStateDescriptor<>("pending", Types.LONG));
    names = runtime.getListState(new ListStateDescriptor<>("names", Types.STRING));
    lastByGap = runtime.getMapState(new MapStateDescriptor<>("lastByGap", Types.LONG, Types.STRING));
    sum = runtime.getReducingState(new ReducingStateDescriptor<>("sum", Long::sum, Types.LONG));
    mean =
        runtime.getAggregatingState(
            new AggregatingStateDescriptor<>("mean", new Statistic("mean"), Statistic.Summary.class));
  }

  @Override
  public void processElement(Event event, Context context, Collector<String> out) throws Exception {
    TimerService timers = context.timerService();
    Long before = pending.value();
    names.add(event.name);
    sum.add(event.value);
    mean.add(event);
    if (event.value >= 0) {
      long due = Math.floorDiv(context.timestamp(), grain) * grain + delay;
      if (before != null && before == due) report.reached("timer set twice");
      if (due <= timers.currentWatermark()) report.reached("timer in the past");
      timers.registerEventTimeTimer(due);
      pending.update(due);
      lastByGap.put(event.gap, event.name);
    } else {
      if (before != null) {
        report.reached("timer deleted");
        timers.deleteEventTimeTimer(before);
      }
      pending.clear();
      lastByGap.remove(event.gap);
      context.output(SIDE, Json.object("key", Json.raw(event.key), "name", event.name));
    }
    out.collect(describe(context));
  }

  @Override
  public void onTimer(long time, OnTimerContext context, Collector<String> out) throws Exception {
    Cause.current().timer(time, context.timerService().currentWatermark());
    out.collect(describe(context));
    if (pending.value() != null && pending.value() == time) pending.clear();
    if (sum.get() == null) {
      mean.clear();
      lastByGap.clear();
      context.output(SIDE, Json.object("key", Json.raw(context.getCurrentKey()), "timer", time));
    } else {
      report.reached("timer set by a timer");
      context.timerService().registerEventTimeTimer(time + repeatAfter);
      names.clear();
      sum.clear();
    }
  }

  private String describe(Context context) throws Exception {
    List<String> list = new ArrayList<>();
    names.get().forEach(list::add);
    Map<Long, String> map = new TreeMap<>();
    lastByGap.entries().forEach(entry -> map.put(entry.getKey(), entry.getValue()));
    return Json.object(
        "key", Json.raw(context.getCurrentKey()),
        "time", context.timestamp(),
        "watermark", Json.watermark(context.timerService().currentWatermark()),
        "pending", pending.value(),
        "names", list,
        "lastByGap", map,
        "sum", sum.get(),
        "mean", mean.get());
  }
}
