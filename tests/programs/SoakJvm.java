import java.util.HashMap;
import java.util.Map;
import java.util.stream.IntStream;

/** Threads, garbage, compiled code, faults that become exceptions, and a child process. */
public class SoakJvm {
    static long work(int seed) {
        Map<Integer, String> names = new HashMap<>();
        long sum = 0;
        for (int i = 0; i < 3_000_000; i++) {
            names.put((i * seed) % 50_021, "name-" + i);
            try {
                sum += names.get(i % 50_021).length();
            } catch (NullPointerException absent) {
                sum++;
            }
        }
        return sum;
    }

    public static void main(String[] arguments) throws Exception {
        System.out.println(IntStream.rangeClosed(1, 8).parallel().mapToLong(SoakJvm::work).sum());
        System.out.println(new ProcessBuilder("sh", "-c", "exit 3").start().waitFor());
    }
}
