package pgstore

import (
	"bytes"
	"regexp"
	"strconv"
	"strings"
	"unicode/utf16"
	"unicode/utf8"
)

// The view heddle.machines shows keys as text and records as jsonb, and one value
// that those types refuse would fail every query of it. So such a value is stored
// twice: exactly, and with U+FFFD in place of what cannot be shown.

const replacement = "\uFFFD"

// asText returns s without invalid UTF-8 or NUL bytes.
func asText(s string) []byte {
	s = strings.ToValidUTF8(s, replacement)
	return []byte(strings.ReplaceAll(s, "\x00", replacement))
}

// maxDigits is the most digits that jsonb always takes on either side of the point.
const maxDigits = 16383

// jsonToken matches a string or a number in JSON.
var jsonToken = regexp.MustCompile(`"(?:[^"\\]|\\.)*"|-?[0-9][-+.0-9eE]*`)

// jsonEscape matches an escape in a JSON string. A surrogate pair is one match.
var jsonEscape = regexp.MustCompile(`\\u[dD][89abAB]..\\u[dD][c-fC-F]..|\\u....|\\.`)

// asJSONB returns valid JSON in a form that jsonb can hold. Nearly always that is
// the very same slice.
func asJSONB(data []byte) []byte {
	if !mayBeRefused(data) {
		return data
	}
	data = bytes.ToValidUTF8(data, []byte(replacement))
	return jsonToken.ReplaceAllFunc(data, func(token []byte) []byte {
		if token[0] == '"' {
			return jsonEscape.ReplaceAllFunc(token, showEscape)
		}
		if !fitsNumeric(token) {
			return []byte(`"` + replacement + `"`)
		}
		return token
	})
}

// mayBeRefused is a quick look for anything that asJSONB would change.
func mayBeRefused(data []byte) bool {
	inString := false
	digits := 0 // in a row
	for i := 0; i < len(data); i++ {
		c := data[i]
		switch {
		case c == '"':
			inString = !inString
		case c == '\\':
			if isDoubtfulEscape(data[i:]) {
				return true
			}
			i++
		case inString:
		case '0' <= c && c <= '9' || c == '.':
			digits++
			if digits > maxDigits {
				return true
			}
		case digits > 0 && (c == 'e' || c == 'E'):
			return true
		default:
			digits = 0
		}
	}
	return !utf8.Valid(data)
}

// isDoubtfulEscape reports whether text begins with a \u escape of NUL or of
// anything beyond ASCII.
func isDoubtfulEscape(text []byte) bool {
	if len(text) < len(`\u0000`) || text[1] != 'u' {
		return false
	}
	code := escapedCode(text)
	return code == 0 || code >= utf8.RuneSelf
}

// escapedCode returns the code of the \u escape that text begins with.
func escapedCode(text []byte) rune {
	code, _ := strconv.ParseUint(string(text[2:6]), 16, 16) // the JSON is valid
	return rune(code)
}

// showEscape writes a doubtful escape as the character itself, which a database in
// the SQL_ASCII encoding needs, and NUL or half a surrogate pair as U+FFFD.
func showEscape(escape []byte) []byte {
	if !isDoubtfulEscape(escape) {
		return escape
	}
	code := escapedCode(escape)
	if rest := escape[len(`\u0000`):]; len(rest) > 0 {
		code = utf16.DecodeRune(code, escapedCode(rest))
	}
	if code == 0 {
		code = utf8.RuneError
	}
	return utf8.AppendRune(nil, code) // which writes a lone surrogate as U+FFFD
}

func fitsNumeric(number []byte) bool {
	mantissa, exponent, hasExponent := strings.Cut(strings.ToLower(string(number)), "e")
	if !hasExponent {
		return len(mantissa) <= maxDigits
	}
	shift, err := strconv.ParseInt(exponent, 10, 32)
	return err == nil && int64(len(mantissa))+max(shift, -shift) <= maxDigits
}

// ifDifferent returns shown, or nil if exact will do in its place.
func ifDifferent(shown, exact []byte) []byte {
	if bytes.Equal(shown, exact) {
		return nil
	}
	return shown
}
