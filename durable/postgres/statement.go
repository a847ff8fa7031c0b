package postgres

import (
	"errors"
	"regexp"
	"slices"
	"strings"
)

// checkStatement returns why sql cannot share a transaction with other steps' statements.
//
// The server would refuse most of these by itself, but not under pgx's simple protocol,
// which sends a whole transaction as one text. There a second statement could commit
// half a step, and an open quote would run on into the next step's arguments.
func checkStatement(sql string) error {
	tokens, whole := tokenize(sql)
	for len(tokens) > 0 && tokens[len(tokens)-1] == ";" {
		tokens = tokens[:len(tokens)-1]
	}
	switch {
	case !whole:
		return errors.New("the statement has a quote or a comment that does not end")
	case len(tokens) == 0:
		return errors.New("the statement is empty")
	case slices.Contains(tokens, ";"):
		return errors.New("there is more than one statement: call Exec for each, and they share the step's transaction")
	case controlsTransaction(tokens):
		return errors.New("the statement is part of a step's transaction, and must not control that")
	case tokens[0] == "copy" && slices.Contains(tokens, "stdin"):
		return errors.New("COPY FROM STDIN would wait for input that a step cannot give")
	}
	return nil
}

func controlsTransaction(tokens []string) bool {
	switch tokens[0] {
	case "begin", "start", "commit", "end", "rollback", "abort", "savepoint", "release":
		return true
	case "prepare", "set":
		return slices.Contains(tokens, "transaction")
	}
	return false
}

// tokenize returns the words of sql in lower case, and one token for each quoted text
// and each other character. It leaves out space and comments, and reports whether all
// quotes and comments end.
func tokenize(sql string) (tokens []string, whole bool) {
	for sql != "" {
		n := tokenLength(sql)
		if n < 0 {
			return nil, false
		}
		token := sql[:n]
		sql = sql[n:]
		isComment := strings.HasPrefix(token, "--") || strings.HasPrefix(token, "/*")
		if !isComment && strings.TrimSpace(token) != "" {
			tokens = append(tokens, strings.ToLower(token))
		}
	}
	return tokens, true
}

var dollarTag = regexp.MustCompile(`^\$(?:[A-Za-z_[:^ascii:]][\w[:^ascii:]]*)?\$`)

// tokenLength returns the length of the token that sql begins with, or -1 if it does not end.
func tokenLength(sql string) int {
	switch {
	case strings.HasPrefix(sql, "--"):
		return orAll(strings.IndexAny(sql, "\n\r"), sql)
	case strings.HasPrefix(sql, "/*"):
		return commentLength(sql)
	case strings.HasPrefix(sql, "e'"), strings.HasPrefix(sql, "E'"):
		return escapeStringLength(sql)
	case sql[0] == '\'', sql[0] == '"':
		return quotedLength(sql, sql[:1]) // a doubled quote reads as two texts, which will do
	case sql[0] == '$':
		if tag := dollarTag.FindString(sql); tag != "" {
			return quotedLength(sql, tag)
		}
	case isLetter(rune(sql[0])):
		endsWord := func(r rune) bool { return !isLetter(r) && !strings.ContainsRune("0123456789$", r) }
		return orAll(strings.IndexFunc(sql, endsWord), sql)
	}
	return 1
}

// orAll returns the index of a token's end, or the length of sql if none was found.
func orAll(end int, sql string) int {
	if end < 0 {
		return len(sql)
	}
	return end
}

func isLetter(r rune) bool {
	return 'a' <= r && r <= 'z' || 'A' <= r && r <= 'Z' || r == '_' || r >= 0x80
}

func quotedLength(sql, quote string) int {
	n := strings.Index(sql[len(quote):], quote)
	if n < 0 {
		return -1
	}
	return n + 2*len(quote)
}

func escapeStringLength(sql string) int {
	for i := len("e'"); i < len(sql); i++ {
		if sql[i] == '\\' || strings.HasPrefix(sql[i:], "''") {
			i++
		} else if sql[i] == '\'' {
			return i + 1
		}
	}
	return -1
}

// commentLength is for block comments, which nest.
func commentLength(sql string) int {
	depth := 0
	for i := 0; i+1 < len(sql); i++ {
		switch sql[i : i+2] {
		case "/*":
			depth++
			i++
		case "*/":
			depth--
			i++
		}
		if depth == 0 {
			return i + 1
		}
	}
	return -1
}
