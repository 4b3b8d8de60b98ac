import static java.nio.charset.StandardCharsets.UTF_8;

import com.fasterxml.jackson.databind.JsonNode;
import java.io.IOException;
import java.security.GeneralSecurityException;
import java.security.SecureRandom;
import java.util.Arrays;
import java.util.HexFormat;
import javax.crypto.Cipher;
import javax.crypto.Mac;
import javax.crypto.spec.GCMParameterSpec;
import javax.crypto.spec.SecretKeySpec;

/** The same hash, mask and sealing work as the gateway does. */
final class Protection {
    private final Mac mac = Mac.getInstance("HmacSHA256");
    private final Cipher cipher = Cipher.getInstance("AES/GCM/NoPadding");
    private final SecureRandom random = new SecureRandom();
    private final SecretKeySpec sealingKey;

    Protection(JsonNode keys) throws GeneralSecurityException, IOException {
        mac.init(new SecretKeySpec(keys.get("hash").binaryValue(), "HmacSHA256"));
        sealingKey = new SecretKeySpec(keys.get("seal").binaryValue(), "AES");
    }

    String hash(String text) {
        return HexFormat.of().formatHex(mac.doFinal(text.getBytes(UTF_8)));
    }

    static String mask(String text) {
        if (text.codePointCount(0, text.length()) < 4) return "***";
        return text.substring(0, text.offsetByCodePoints(0, 1)) + "***";
    }

    byte[] seal(byte[] original) throws GeneralSecurityException {
        byte[] nonce = new byte[12];
        random.nextBytes(nonce);
        cipher.init(Cipher.ENCRYPT_MODE, sealingKey, new GCMParameterSpec(128, nonce));
        byte[] sealed = Arrays.copyOf(nonce, nonce.length + cipher.getOutputSize(original.length));
        cipher.doFinal(original, 0, original.length, sealed, nonce.length);
        return sealed;
    }
}
