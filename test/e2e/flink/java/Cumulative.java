import java.util.ArrayList;
import java.util.Collection;
import java.util.List;
import org.apache.flink.api.common.ExecutionConfig;
import org.apache.flink.api.common.typeutils.TypeSerializer;
import org.apache.flink.streaming.api.windowing.assigners.WindowAssigner;
import org.apache.flink.streaming.api.windowing.triggers.EventTimeTrigger;
import org.apache.flink.streaming.api.windowing.triggers.Trigger;
import org.apache.flink.streaming.api.windowing.windows.TimeWindow;

/** The assigner of that name in cases.ts. */
final class Cumulative extends WindowAssigner<Object, TimeWindow> {
  private final long step;
  private final long size;

  Cumulative(long step, long steps) {
    this.step = step;
    this.size = step * steps;
  }

  @Override
  public Collection<TimeWindow> assignWindows(Object event, long time, WindowAssignerContext context) {
    List<TimeWindow> windows = new ArrayList<>();
    long start = Math.floorDiv(time, size) * size;
    for (long end = start + size; end > time && ((Event) event).value >= 0; end -= step) {
      windows.add(new TimeWindow(start, end));
    }
    return windows;
  }

  @Override
  public Trigger<Object, TimeWindow> getDefaultTrigger() {
    return EventTimeTrigger.create();
  }

  @Override
  public TypeSerializer<TimeWindow> getWindowSerializer(ExecutionConfig config) {
    return new TimeWindow.Serializer();
  }

  @Override
  public boolean isEventTime() {
    return true;
  }
}
