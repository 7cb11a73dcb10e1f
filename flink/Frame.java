package tailrace.flink;

import static java.nio.charset.StandardCharsets.UTF_8;

import java.nio.ByteBuffer;
import java.util.Arrays;

/**
 * What passes between an operator and its child: a kind, one number, and bytes that only the child understands.
 * src/hosts/flink/child/channel.ts says what each kind means.
 */
final class Frame {
  enum Kind {
    START, READY, FINISH, FAIL,
    DATA, TAKEN, EMITTED,
    COMING, BARRIER, PASSED, COMPLETE, TRIGGER,
    RPC, LOG, METRICS
  }

  private static final Kind[] KINDS = Kind.values();
  private static final int HEADER_BYTES = 5;

  private Frame() {}

  static byte[] of(Kind kind, long number) {
    return of(kind, number, new byte[0]);
  }

  static byte[] of(Kind kind, long number, byte[] payload) {
    return ByteBuffer.allocate(HEADER_BYTES + payload.length)
        .put((byte) kind.ordinal())
        .putInt(Math.toIntExact(number))
        .put(payload)
        .array();
  }

  static Kind kind(byte[] frame) {
    return KINDS[frame[0]];
  }

  static int number(byte[] frame) {
    return ByteBuffer.wrap(frame).getInt(1);
  }

  static byte[] payload(byte[] frame) {
    return Arrays.copyOfRange(frame, HEADER_BYTES, frame.length);
  }

  static String text(byte[] frame) {
    return new String(payload(frame), UTF_8);
  }

  /** An address is one number for a subtask of an operator. */
  static int address(int operator, int subtask) {
    return operator << 16 | subtask;
  }

  static int operatorOf(byte[] frame) {
    return number(frame) >> 16;
  }

  static int subtaskOf(byte[] frame) {
    return number(frame) & 0xffff;
  }
}
